"""Embeddings, and the vectors made up for them."""

import base64
import hashlib
import math
import struct
from collections.abc import Sequence

from llmtape._errors import ScriptError
from llmtape._wire import estimate
from llmtape._wire.call import Call
from llmtape._wire.endpoints import EMBEDDINGS
from llmtape._wire.read.gemini import embed_inputs, field
from llmtape._wire.read.loose import count
from llmtape._wire.render.generation import Json

Vector = Sequence[float]

# The first entry whose key is in the model's name gives its size.
_OPENAI_SIZES = {"3-large": 3072, "mistral": 1024, "": 1536}
_GEMINI_SIZES = {"gemini-embedding": 3072, "": 768}


def embedded(call: Call, given: Sequence[Vector], tokens: int) -> Json:
    """`given` is empty, one vector for all inputs, or one for each."""
    texts = [message.text for message in call._transcript.messages]
    if len(given) not in (0, 1, len(texts)):
        raise ScriptError(f"The reply has {len(given)} embeddings for {len(texts)} inputs.")
    if len(given) == 1:
        given = [given[0]] * len(texts)
    size = _size(call)
    vectors = given or [_vector(text, size) for text in texts]
    if call._api == EMBEDDINGS:
        return _openai(call, vectors, tokens)
    if call._path.endswith(":predict"):
        statistics = [{"truncated": False, "token_count": estimate.tokens(text)} for text in texts]
        pairs = zip(vectors, statistics, strict=True)
        return {"predictions": [{"embeddings": {"values": v, "statistics": s}} for v, s in pairs]}
    if call._path.endswith(":embedContent") and vectors:
        return {"embedding": {"values": vectors[0]}}
    return {"embeddings": [{"values": vector} for vector in vectors]}


def _openai(call: Call, vectors: Sequence[Vector], tokens: int) -> Json:
    packed = call.request.get("encoding_format") == "base64"
    return {
        "object": "list",
        "data": [
            {
                "object": "embedding",
                "index": index,
                "embedding": _base64(vector) if packed else vector,
            }
            for index, vector in enumerate(vectors)
        ],
        "model": call.model,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _size(call: Call) -> int:
    if call._api == EMBEDDINGS:
        asked, sizes = count(call.request, "dimensions"), _OPENAI_SIZES
    else:
        places = [*embed_inputs(call.request)[:1], call.request.get("parameters")]
        places.append(field(places[0], "embedContentConfig"))
        asked = max(field(place, "outputDimensionality") or 0 for place in places)
        sizes = _GEMINI_SIZES
    return asked or next(size for key, size in sizes.items() if key in (call.model or ""))


def _vector(text: str, size: int) -> Vector:
    """Unit length, from the text alone, and in float32 so that both encodings agree."""
    noise = hashlib.shake_256(text.encode(errors="surrogatepass")).digest(2 * size)
    values = [value + 0.5 for value in struct.unpack(f"<{size}h", noise)]
    length = math.sqrt(sum(value * value for value in values))
    return struct.unpack(f"<{size}f", _float32([value / length for value in values]))


def _base64(vector: Vector) -> str:
    return base64.b64encode(_float32(vector)).decode()


def _float32(vector: Vector) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)
