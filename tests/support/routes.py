"""What the fake provider says when nothing is queued. No two answers are alike."""

import base64
import json
import re
import struct

from tests.support import answers
from tests.support.wire import failure, raw, stream, whole


def _last_text(value):
    if isinstance(value, list) and value:
        return _last_text(value[-1])
    if isinstance(value, dict):
        for key in ("messages", "input", "contents", "content", "parts", "text", "prompt"):
            if key in value:
                return _last_text(value[key])
    return value if isinstance(value, str) else json.dumps(value)


def _text(request):
    return f"Answer {request.number} to {_last_text(request.json)}"


def _generation(as_body, as_events):
    def answer(request):
        text = _text(request)
        if re.search(rb"json_schema|application/json", request.body):
            text = json.dumps({"text": text})
        if request.json.get("stream") or ":stream" in request.path:
            return stream(*as_events(text))
        return whole(as_body(text))

    return answer


def _vector(request):
    return [request.number, 0.25, -1e-7]


def _openai_embeddings(request):
    vector = _vector(request)
    if request.json.get("encoding_format") == "base64":
        vector = base64.b64encode(struct.pack("<3f", *vector)).decode()
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    usage = {"prompt_tokens": 3, "total_tokens": 3}
    return whole({"object": "list", "model": "embed-test", "data": data, "usage": usage})


def _binary(request):
    return bytes(range(256)) * 40 + str(request.number).encode()


def _image(request):
    data = [{"b64_json": base64.b64encode(_binary(request)).decode()}]
    return whole({"created": 1, "data": data})


def _file(request):
    name = f"file-{request.number}"
    return {"id": name, "object": "file", "type": "file", "filename": "notes.txt"}


def _file_page(request):
    """The first of two pages, or the second. Each SDK reads its own keys."""
    file = _file(request)
    last = bool({"after", "after_id", "page", "pageToken"} & set(request.query))
    page = {"data": [file], "last_id": file["id"], "files": [{"name": f"files/{file['id']}"}]}
    more = {} if last else {"nextPageToken": file["id"], "next_page": file["id"]}
    return whole({**page, "has_more": not last, **more})


def _start_upload(request):
    url = f"http://{request.headers['host']}/upload/session?upload_id={request.number}"
    return whole({}, headers={"x-goog-upload-url": url, "x-goog-upload-status": "active"})


def _finish_upload(request):
    file = {"name": f"files/file-{request.number}", "sizeBytes": str(len(request.body))}
    return whole({"file": file}, headers={"x-goog-upload-status": "final"})


ROUTES = {
    r"POST .*/chat/completions": _generation(answers.chat, answers.chat_events),
    r"POST .*/responses": _generation(answers.response, answers.response_events),
    r"POST .*/messages": _generation(answers.message, answers.message_events),
    r"POST .*:(rawP|streamRawP)redict": _generation(answers.message, answers.message_events),
    r"POST .*/invoke": _generation(answers.message, answers.message_events),
    r"POST .*:(g|streamG)enerateContent": _generation(answers.generated, answers.generated_events),
    r"POST .*/interactions": _generation(answers.interaction, answers.interaction_events),
    r"POST .*/embeddings": _openai_embeddings,
    r"POST .*:batchEmbedContents": lambda r: whole({"embeddings": [{"values": _vector(r)}]}),
    r"POST .*/count_tokens": lambda r: whole({"input_tokens": r.number}),
    r"POST .*:countTokens": lambda r: whole({"totalTokens": r.number}),
    r"POST .*/audio/speech": lambda r: raw(_binary(r), content_type="audio/mpeg"),
    r"POST .*/audio/transcriptions": lambda r: whole({"text": f"Transcript {r.number}"}),
    r"POST .*/images/(generations|edits)": _image,
    r"POST /upload/.*/files": _start_upload,
    r"POST /upload/session": _finish_upload,
    r"POST .*/files": lambda r: whole(_file(r)),
    r"GET .*/files": _file_page,
    r"GET .*/files/.*(/content|:download)": lambda r: raw(_binary(r)),
    r"DELETE .*/files/.*": lambda r: whole({**_file(r), "deleted": True}),
}


def answer(request):
    target = f"{request.method} {request.path}"
    for pattern, route in ROUTES.items():
        if re.fullmatch(pattern, target):
            return route(request)
    return failure(404, f"Request {request.number} has no route: {target}")
