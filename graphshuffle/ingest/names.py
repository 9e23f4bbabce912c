"""Names that DGL and file systems can hold. `urllib.parse.unquote` gives the user's name back."""

from graphshuffle.errors import InputError

_FORBIDDEN = "/\\:~%"
_MAX_FILE_NAME_BYTES = 200


def safe_name(name: str, is_only_type: bool = False) -> str:
    """DistDGL takes `_N` and `_E` to mean all types, which is right only where there is one."""
    if not name:
        raise InputError("A type or a feature has an empty name. Give it one.")
    is_reserved = name in (".", "..") or (name in ("_N", "_E") and not is_only_type)
    return "".join(
        "".join(f"%{byte:02X}" for byte in letter.encode(errors="surrogatepass"))
        if letter in _FORBIDDEN or not letter.isprintable() or (is_reserved and index == 0)
        else letter
        for index, letter in enumerate(name)
    )


def safe_node_type(name: str, is_only_type: bool) -> str:
    safe = safe_name(name, is_only_type)
    if len(safe.encode()) > _MAX_FILE_NAME_BYTES:
        raise InputError(f"The node type {name!r} is too long to name a file. Shorten it.")
    return safe
