"""An uploaded file counts by its bytes, and binary data stays out of the YAML."""

import base64
import io
import random

import pytest

import llmtape
from tests.support import wire
from tests.support.calls import ask

AUDIO = random.Random(0).randbytes(50_000)
CHANGED = AUDIO[:30_000] + bytes([AUDIO[30_000] ^ 1]) + AUDIO[30_001:]


def transcribe(clients, file):
    return clients.openai().audio.transcriptions.create(model="whisper-test", file=file).text


def upload_to_gemini(clients, file):
    return clients.gemini().files.upload(file=file, config={"mime_type": "audio/wav"}).name


@pytest.mark.parametrize("upload", [transcribe, upload_to_gemini])
def test_the_same_bytes_hit_from_a_path_or_a_buffer_and_one_changed_byte_misses(
    clients, provider, recording, replaying, miss, tmp_path, upload
):
    path = tmp_path / "speech.wav"
    path.write_bytes(AUDIO)
    with recording():
        recorded = upload(clients, path)
    assert AUDIO in provider.requests[-1].body
    with replaying():
        assert upload(clients, io.BytesIO(AUDIO)) == recorded
    assert "the request changed" in miss(upload, clients, io.BytesIO(CHANGED))


def test_an_inline_image_is_stored_as_a_digest_that_still_counts(
    clients, recording, replaying, miss, saved
):
    def describe(image):
        url = f"data:image/png;base64,{base64.b64encode(image).decode()}"
        parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Hi"}]
        return ask(clients.openai(), parts)

    with recording():
        describe(AUDIO)
    assert sum(map(len, saved().values())) < 3000
    with replaying():
        assert describe(AUDIO) == "Answer 1 to Hi"
    assert "image_url" in miss(describe, CHANGED)


def test_a_binary_answer_lies_in_a_file_beside_its_cassette(clients, provider, recording, saved):
    provider.queue(wire.raw(AUDIO, content_type="audio/mpeg"))
    with recording():
        clients.openai().audio.speech.create(model="tts-test", voice="alloy", input="Hi")
    cassette, audio = sorted(saved(), key=lambda path: path.suffix != ".yaml")
    assert audio.read_bytes() == AUDIO
    assert audio.parent == cassette.parent
    assert cassette.stat().st_size < 3000


def test_a_changed_gemini_upload_starts_an_upload_of_its_own(clients, provider, set_mode):
    upload = llmtape.tape("chat")(clients.gemini().files.upload)
    for content in (b"one", b"two"):
        set_mode("record-missing")
        upload(file=io.BytesIO(content), config={"mime_type": "text/plain"})
    sent = {request.query.get("upload_id"): request.body for request in provider.requests}
    assert sorted(body for upload_id, body in sent.items() if upload_id) == [b"one", b"two"]
