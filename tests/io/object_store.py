"""A real S3 server on loopback, and a proxy before it that breaks requests."""

import contextlib
import http.client
import http.server
import json
import os
import threading

import pyarrow.fs

from tests.cluster.jobs import background, server_program, wait_until
from tests.support.running import free_port

KEY, SECRET = "tester", "not-a-secret"
_SERVICES = ("master", "volume", "filer", "s3")


class Store:
    def __init__(self, port):
        self.port = port
        self.files = pyarrow.fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
            allow_bucket_creation=True,
        )

    def put(self, folder, url):
        for path in filter(os.path.isfile, folder.rglob("*")):
            self.write(f"{url}/{path.relative_to(folder)}", path.read_bytes())
        return url

    def write(self, url, content):
        with self.files.open_output_stream(url.removeprefix("s3://"), compression=None) as stream:
            stream.write(content)

    def contents(self, url):
        root = url.removeprefix("s3://")
        found = self.files.get_file_info(pyarrow.fs.FileSelector(root, allow_not_found=True, recursive=True))
        return {
            info.path[len(root) + 1 :]: self.files.open_input_file(info.path).read() for info in found if info.is_file
        }

    def output_bytes(self, url):
        return {name: content for name, content in self.contents(url).items() if name.startswith(("part", "metadata"))}

    def is_ready(self):
        try:
            self.files.create_dir("graphs")
            self.write("graphs/ready", b"yes")
        except OSError:
            return False
        return True


def variables(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextlib.contextmanager
def seaweedfs(folder):
    """It has the bucket `graphs`."""
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {f"{name}.port{kind}": free_port() for name in _SERVICES for kind in ("", ".grpc")}
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": ".", "master.telemetry": "false"}
    options |= {"master.volumeSizeLimitMB": 64, "volume.max": 32, "volume.minFreeSpace": "0", "s3.config": "s3.json"}
    options |= {"s3.port.iceberg": 0, "s3.localSocket": "s3.sock", "filer.localSocket": "filer.sock"}
    words = [server_program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with background(words, folder / "log", cwd=folder) as server:
        store = Store(ports["s3.port"])
        wait_until(lambda: server.poll() is not None or store.is_ready())
        assert server.poll() is None, (folder / "log").read_text()
        yield store


def _body_as_sent(request):
    if "chunked" not in request.headers.get("Transfer-Encoding", ""):
        return request.rfile.read(int(request.headers.get("Content-Length", 0)))
    body, size = b"", None
    while size != 0:
        size = int(line := request.rfile.readline(), 16)
        body += line + request.rfile.read(size + 2)
    return body


@contextlib.contextmanager
def proxy(store, fate):
    """Yields its port. `fate(request)` gives an HTTP status to answer with, "cut" to send half a body, or None."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # Or the client waits a second for leave to send each body.

        def relay(self):
            body, verdict = _body_as_sent(self), fate(self)
            if isinstance(verdict, int):
                return self.send_error(verdict)
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", store.port)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                content = response.read()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            return self.wfile.write(content[: len(content) // 2] if verdict == "cut" else content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
