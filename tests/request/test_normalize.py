import base64
import hashlib
import json

import pytest

from llmtape._request.normalize import api_version
from tests.request.making import CHAT, same, sent

AZURE = "/openai/deployments/d/chat/completions?api-version=2024-10-21"
VERTEX = "/publishers/google/models/m:generateContent"
GEMINI = "https://generativelanguage.googleapis.com"
BEDROCK = "/model/arn%3Aaws%3Abedrock%3A{}%3A1%3Aprofile%2Fp/invoke"
IMAGE = base64.b64encode(bytes(range(256)) * 8).decode()

SAME_URLS = {
    "POST localhost/v1/x": [
        "http://localhost:1/v1/x",
        "http://127.0.0.1:2/v1/x",
        "https://[::1]:3/v1/x",
        "http://0.0.0.0/v1/x?beta=true",
    ],
    "POST host/x?a=1&b=2": [
        "https://HOST:443/x?b=2&a=1",
        "http://me:secret@host/x?a=%31&key=k&b=2&access_token=t&api-key=k",
    ],
    f"POST resource.openai.azure.com{AZURE}": [
        f"https://{host}{AZURE}"
        for host in (
            "one.openai.azure.com",
            "two.cognitiveservices.azure.com",
            "three.services.ai.azure.com",
            "three.services.ai.azure.com/api/projects/mine",
            "four.openai.azure.us",
            "eastus.api.cognitive.microsoft.com",
        )
    ],
    f"POST aiplatform.googleapis.com/v1{VERTEX}": [
        f"https://us-east5-aiplatform.googleapis.com/v1beta1/projects/a/locations/us-east5{VERTEX}",
        f"https://aiplatform.googleapis.com/v1/projects/b/locations/global{VERTEX}",
        f"https://aiplatform.eu.rep.googleapis.com/v1/projects/b/locations/eu{VERTEX}",
        f"https://aiplatform.googleapis.com/v1beta1{VERTEX}",
    ],
    "POST bedrock-runtime.amazonaws.com/model/arn:aws:bedrock::1:profile%2Fp/invoke": [
        f"https://bedrock-runtime.{region}.amazonaws.com{BEDROCK.format(region)}"
        for region in ("us-east-1", "eu-west-3")
    ],
    "POST generativelanguage.googleapis.com/v1/models/m:countTokens": [
        f"{GEMINI}/{version}/models/m:countTokens" for version in ("v1", "v1beta")
    ],
}


@pytest.mark.parametrize("expected", SAME_URLS)
def test_accounts_regions_and_credentials_leave_the_url(expected):
    assert {sent(url=url).url for url in SAME_URLS[expected]} == {expected}


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (CHAT, "https://api.groq.com/v1/chat/completions"),
        ("http://gpu:8000/v1", "http://gpu:8001/v1"),
        ("https://a/x?api-version=1", "https://a/x?api-version=2"),
        ("https://a/x?pageToken=1", "https://a/x?pageToken=2"),
        ("https://a/x?q=1%26r%3D2", "https://a/x?q=1&r=2"),
        ("https://llama.eastus.models.ai.azure.com/x", "https://phi.eastus.models.ai.azure.com/x"),
        (f"{GEMINI}/v1/models/a:countTokens", f"{GEMINI}/v1/models/b:countTokens"),
    ],
)
def test_the_rest_of_the_url_counts(a, b):
    assert not same(sent(url=a), sent(url=b))


def test_vertex_resource_names_lose_their_project_but_prompts_keep_it():
    name = "projects/a/locations/us/cachedContents/1"
    contents = [{"parts": [{"text": name}, {"functionCall": {"args": {"name": name}}}]}]
    url = f"http://localhost/v1/projects/a/locations/us{VERTEX}"
    found = sent({"cachedContent": name, "contents": contents}, url)
    assert found.body == {"cachedContent": "cachedContents/1", "contents": contents}


def test_fields_that_sdks_add_by_themselves_are_dropped():
    noise = {"stream": False, "prompt_cache_key": "k", "anthropic_version": "v"}
    assert sent({"a": noise, "generationConfig": {}, **noise}).body == {"a": noise}
    assert sent({"stream": True}).body == {"stream": True}


def test_only_headers_that_change_the_answer_count():
    headers = {"anthropic-beta": "b, oauth-2025-04-20,a", "openai-beta": "c=v2", "user-agent": "x"}
    assert sent(headers=headers).betas == ("a", "b", "c=v2")


def test_an_uploaded_chunk_counts_by_its_bytes_and_offset():
    def chunk(content, offset):
        return sent(content, headers={"x-goog-upload-offset": offset})

    assert not same(chunk(b"{}", "0"), chunk(b"{}", "2"))
    assert not same(chunk(b"{}", "0"), chunk(b"{ }", "0"))


@pytest.mark.parametrize(
    ("url", "headers", "content", "expected"),
    [
        (CHAT, {}, b"", "v1"),
        (f"{GEMINI}/v1beta/models", {}, b"", "v1beta"),
        (f"https://a{AZURE}", {}, b"", "2024-10-21"),
        (CHAT, {"anthropic-version": "2023-06-01"}, b"", "2023-06-01"),
        (CHAT, {}, b'{"anthropic_version":"vertex-2023-10-16"}', "vertex-2023-10-16"),
        ("https://a/chat", {}, b"", None),
    ],
)
def test_the_api_version_is_found_for_metadata(url, headers, content, expected):
    assert api_version(url, headers, content) == expected


def form(*parts, boundary="b0"):
    content = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + data + b"\r\n"
        for head, data in parts
    )
    headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
    return sent(content + f"--{boundary}--\r\n".encode(), headers=headers)


def test_a_form_is_its_fields_and_the_digests_of_its_files():
    audio = b"\xff\r\n\r\n--b\r\n"
    fields = [('name="k[]"', b"x"), ('name="k[]"', b""), ('name="api_key"', b"hush")]
    from_path = form(*fields, ('name="file"; filename="a.wav"\r\nContent-Type: audio/wav', audio))
    from_buffer = form(('name="file"; filename="upload"', audio), *fields, boundary="other")
    assert from_path == from_buffer
    assert from_path.body == {
        "api_key": "[REDACTED]",
        "file": f"<llmtape:file 10 bytes sha256:{hashlib.sha256(audio).hexdigest()}>",
        "k[]": ["x", ""],
    }


@pytest.mark.parametrize("content_type", ["", "multipart/form-data", "multipart/x; boundary=b"])
@pytest.mark.parametrize("content", [b"\xff\x00", b"a=1", b'{"cut', b"--b\r\nx", b"[" * 100_000])
def test_any_other_body_counts_by_digest(content_type, content):
    found = sent(content, headers={"content-type": content_type})
    assert hashlib.sha256(content).hexdigest() in found.body


@pytest.mark.parametrize(
    "data",
    [IMAGE, f"data:image/png;base64,{IMAGE}", base64.encodebytes(b"\xfb\xff" * 900).decode()],
    ids=["plain", "data URL", "in lines"],
)
def test_large_base64_is_stored_small_and_still_counts(data):
    found = sent({"image": data})
    assert len(found.body["image"]) < 130
    assert not same(found, sent({"image": data[:500] + "0" + data[501:]}))
    assert not same(found, sent(found.body))
    assert same(found, sent(json.dumps({"image": data}).replace("/", "\\/").encode()))


def test_long_prose_is_kept():
    body = {"words": "word " * 1000, "lines": "word\n" * 1000, "chinese": "字" * 2000}
    assert sent(body).body == body
