"""Drives headless Chromium over its DevTools pipe."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--window-size=1200,1400"),
]


class Browser:
    def __init__(self, process):
        self._process, self._sent, self._unread, self._session, self._events = process, 0, b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._sent:
            self._events.append(answer)
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            fresh = self._process.stdout.read(2**20)
            assert fresh, "Chromium has ended"
            self._unread += fresh
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def events(self, method):
        return [event["params"] for event in self._events if event["method"] == method]

    def visit(self, path):
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.events("Page.loadEventFired"):
            self._events.append(self._receive())

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map((node) => node.textContent)")

    def point(self, selector, across=0.5, down=0.5, click=False):
        self.value(f"document.querySelector({selector!r}).scrollIntoView({{block: 'center'}})")
        box = self.value(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for kind in ("mousePressed", "mouseReleased") * click:
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
        self.value("new Promise(requestAnimationFrame)")

    def problems(self):
        """Exceptions, and what the browser complained of: bad attributes, and anything that the policy blocked."""
        self.value("0")
        return self.events("Runtime.exceptionThrown") + self.events("Log.entryAdded")


@contextmanager
def chromium(profile):
    if not (program := shutil.which("chromium")):
        pytest.skip("put chromium on PATH")
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    on_descriptors = [
        "sh",
        "-c",
        'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1',
        "sh",
    ]  # Where it looks for the pipe.
    with subprocess.Popen(
        [*on_descriptors, program, *flags], 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
