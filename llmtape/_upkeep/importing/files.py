"""The document in another recorder's file."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from llmtape._cassette import yaml_reader
from llmtape._cassette.faults import MAX_BYTES, TOO_LARGE, Fault
from llmtape._errors import CassetteError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SUFFIXES = (".yaml", ".yml", ".json", ".toml")
BINARY = "_base64"

# Our reader takes no tags, so vcrpy's one tag becomes an ending of its key.
_BINARY_TAG = re.compile(rb"(?m)^([ -]*(?:string|body|content)): +!!binary(?=\s)")


def load(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Fault(f"the file {TOO_LARGE}")
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        data = re.sub(rb"\r\n?", b"\n", data)
        if path.suffix.lower() == ".toml":
            return tomllib.loads(data.decode())
        if path.suffix.lower() == ".json":
            return json.loads(data)
        return yaml_reader.load_general(_BINARY_TAG.sub(rb"\1%b:" % BINARY.encode(), data))
    except Fault as fault:
        raise fault.error(path) from None
    except (OSError, ValueError, RecursionError) as error:
        raise CassetteError(f"{path}: {error}") from None
