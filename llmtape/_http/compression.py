"""Bodies that were compressed for the wire."""

import zlib
from importlib import import_module

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_LARGEST = 256 * 1024 * 1024  # bytes


def unpacked(content: bytes, encoding: str) -> bytes:
    """Raises ValueError."""
    try:
        if encoding == "br":
            return bytes(import_module("brotli").decompress(content))
        if encoding == "zstd":
            return bytes(import_module("zstandard").decompress(content, _LARGEST))
        if encoding not in ("gzip", "deflate"):
            raise ValueError("that encoding is unknown")
        unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
        content = unpacker.decompress(content, _LARGEST)
        if not unpacker.eof:
            raise ValueError(f"it is cut short, or is larger than {_LARGEST >> 20} MB")
        return content
    except Exception as error:  # each library has a class of its own
        raise ValueError(f"can't unpack its {encoding} body: {error}") from None
