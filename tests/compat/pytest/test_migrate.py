"""A suite that the real pytest-recording has recorded, through the real clients."""

import sys

import pytest

from tests.support import answers, bedrock, ollama, wire

TESTS = """
    import io
    import os

    import anthropic, boto3, ollama, openai
    from google import genai

    pytestmark = pytest.mark.vcr
    URL = os.environ["ANTHROPIC_BASE_URL"]
    SAID = [{"role": "user", "content": "Hi"}]

    @pytest.fixture(scope="module")
    def vcr_config():
        return {"filter_headers": ["authorization", "x-api-key", "x-goog-api-key", "user-agent"]}

    def test_bedrock():
        keys = {"aws_access_key_id": "AKIDTEST", "aws_secret_access_key": "not-a-real-secret"}
        client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=URL, **keys)
        said = [{"role": "user", "content": [{"text": "Hi"}]}]
        assert client.converse(modelId="m", messages=said)["stopReason"] == "end_turn"
        client.close()

    def test_ollama():
        with ollama.Client(URL) as client:
            assert client.chat("m", SAID).message.content == "Hello"

    def test_openai(): assert ask().endswith("to Hi")

    def test_other_route():
        with openai.OpenAI() as client:
            assert client.files.create(file=("a.txt", b"Notes"), purpose="user_data").id

    def test_anthropic_stream():
        with anthropic.Anthropic() as client:
            with client.messages.stream(model="m", max_tokens=LIMIT, messages=SAID) as stream:
                assert stream.get_final_text().endswith("to Hi")

    def test_gemini_upload():
        with genai.Client() as client:
            file = io.BytesIO(bytes(range(256)))
            assert client.files.upload(file=file, config={"mime_type": "audio/wav"}).name
"""


def test_it_moves_in_with_no_key_and_no_call(suite):
    suite.without.remove("recording")
    suite.provider.queue(bedrock.converse("Hello"), ollama.chat("Hello"))
    suite.write("test_a.py", TESTS.replace("LIMIT", "50"))
    suite.run("--record-mode=once", "-Wignore", fresh=True, passed=6)
    suite.write("test_a.py", TESTS.replace("LIMIT", "99"))
    suite.drop_keys()
    sent = len(suite.provider.requests)

    others = ["-pno:randomly", "-pno:mockllm"]
    result = suite.pytester.run(sys.executable, "-m", "llmtape", "migrate", "--yes", "--", *others)
    result.stdout.fnmatch_lines(
        ["  max_tokens: 50 -> 99", "Wrote 7 cassettes*, with 1 answer carried over.", "6 of 6 *"]
    )
    assert result.ret == 0 and len(suite.provider.requests) == sent
    suite.without.append("recording")
    assert suite.run("--record-mode=none", fresh=True, passed=6).sent == []


HOOKS = """
    SECRET = "Zoë Quill"

    def scrub(request):
        request.body = request.body.replace(SECRET.encode(), b"NAME")
        return request

    def drop_header(request):
        request.headers.pop("Authorization", None)
        return request

    @pytest.mark.vcr(before_record_request=scrub)
    def test_request(): ask(f"Greet\\n{SECRET}")
    @pytest.mark.vcr(before_save_interaction=lambda request, answer: (scrub(request), answer))
    def test_on_save(): ask(f"Greet {SECRET}")
    @pytest.mark.vcr(filter_sensitive_data={"NAME": SECRET})
    def test_filter(): ask(f"Greet {SECRET}")
    @pytest.mark.vcr(before_record_request=[drop_header])
    def test_nothing_hidden(): ask("WORD")
"""


def test_what_the_hooks_of_vcrpy_hid_is_never_stored(suite):
    suite.without.remove("recording")
    suite.provider.queue(*[wire.whole(answers.chat("Hello"))] * 4)
    suite.write("test_a.py", HOOKS)
    suite.run("--record-mode=once", "-Wignore", fresh=True, passed=4)
    suite.write("test_a.py", HOOKS.replace("WORD", "Changed"))

    def migrate():
        words = "migrate", "--yes", "--", "-pno:randomly", "-pno:mockllm"
        report = suite.pytester.run(sys.executable, "-m", "llmtape", *words).stdout.str()
        stored = [path.read_text("utf-8") for path in suite.pytester.path.rglob("*.yaml")]
        assert len(stored) >= 8 and "Quill" not in "".join(stored)
        return report

    report = migrate()
    assert "1 of 4 tests pass" in report and report.count("A request holds text that") == 3
    suite.drop_keys()
    words = "accept", "--yes", "--", sys.executable, "-m", "pytest", "-pno:recording"
    words += "-pno:randomly", "-pno:mockllm", "-pno:cassetter"
    said = suite.pytester.run(sys.executable, "-m", "llmtape", *words)
    assert "A request holds text that" in said.stdout.str() + said.stderr.str()
    assert not [p for p in suite.pytester.path.rglob("*.yaml") if b"Quill" in p.read_bytes()]
    config = 'vcr_marker = true\nredact = [{pattern = "Zo. Quill"}]'
    suite.write(".llmtape.toml", config, prelude="")
    assert "4 of 4 tests pass" in migrate()


ANSWER_HOOKS = """
    def scrub_answer(response):
        response["body"]["string"] = response["body"]["string"].replace(b"Moss", b"NAME")
        return response

    def drop_type(response):
        del response["headers"]["Content-Type"]
        return response

    @pytest.mark.vcr(before_record_response=scrub_answer)
    def test_answer(): ask("Who?")
    @pytest.mark.vcr(filter_sensitive_data={"NAME": "Moss"})
    def test_filtered_answer(): ask("Who?")
    @pytest.mark.vcr(before_record_response=drop_type)
    def test_only_a_header(): ask("Who?")
"""


def test_no_header_that_a_hook_hides_is_recorded(suite):
    suite.write(".llmtape.toml", 'vcr_marker = true\nservices = ["localhost"]', prelude="")
    suite.write(
        "test_a.py",
        """
        import httpx, threading
        from http.server import BaseHTTPRequestHandler, HTTPServer

        class Owner(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("X-Owner", "Quill"), self.send_header("X-Shelf", "Oak")
                self.end_headers()

        @pytest.fixture
        def url():
            with HTTPServer(("127.0.0.1", 0), Owner) as server:
                threading.Thread(target=server.serve_forever, args=[0.01]).start()
                yield f"http://127.0.0.1:{server.server_port}"
                server.shutdown()

        def no_owner(response): return response["headers"].pop("X-Owner") and response
        def no_headers(request): return request.headers.clear() or request

        @pytest.mark.vcr(before_record_response=no_owner, before_record_request=no_headers)
        def test_hook(url):
            assert httpx.get(url, headers={"accept": "text/plain"}).headers["x-owner"] == "Quill"
        @pytest.mark.vcr(filter_sensitive_data={"NAME": "Quill"})
        def test_filter(url): httpx.get(url)
        @pytest.mark.vcr(before_record_request=no_headers)
        def test_request(url): httpx.get(url, headers={"prefer": "Quill"})
        @pytest.mark.vcr(before_record_request=lambda request: None)
        def test_dropped(url): httpx.get(url)
        """,
    )
    said = suite.run("--record-mode=once", fresh=True, passed=2, failed=2).stdout.str()
    assert "A request holds" in said and "drops this call" in said
    stored = "".join(path.read_text("utf-8") for path in suite.pytester.path.rglob("*.yaml"))
    assert stored.count("Oak") == 2 and "Quill" not in stored


def test_a_hook_that_cannot_be_tried_stops_the_call_before_it_is_paid_for(suite):
    hook = "def pytest_recording_configure(config, vcr): vcr.before_record_request = int"
    suite.write("conftest.py", hook, prelude="")
    suite.write("test_a.py", "@pytest.mark.vcr\ndef test_a(): ask()")
    suite.write(".llmtape.toml", "vcr_marker = true", prelude="")
    result = suite.run("--record-mode=once", fresh=True, failed=1)
    assert "before_record_request can't be run" in result.stdout.str() and result.sent == []


@pytest.mark.parametrize(
    ("tests", "secret", "refusal", "refused", "sent"),
    [(HOOKS, "Quill", "A request holds", 3, 1), (ANSWER_HOOKS, "Moss", "An answer holds", 2, 3)],
    ids=["request", "answer"],
)
def test_a_new_recording_stores_nothing_that_the_hooks_hide(
    suite, tests, secret, refusal, refused, sent
):
    said = "Ann Moss", "Ann Moss", "Nobody", "Ann Moss", "Ann Moss"
    suite.provider.queue(*(wire.whole(answers.chat(text)) for text in said))
    suite.write("test_a.py", tests)
    suite.write(".llmtape.toml", "vcr_marker = true", prelude="")
    result = suite.run("--record-mode=once", fresh=True, passed=1, failed=refused)
    assert refusal in result.stdout.str() and len(result.sent) == sent
    assert len(list(suite.pytester.path.rglob("*.yaml"))) == 1

    config = f'vcr_marker = true\nredact = [{{pattern = "(Zo. )?{secret}"}}]'
    suite.write(".llmtape.toml", config, prelude="")
    suite.run("--record-mode=once", fresh=True, passed=1 + refused)
    stored = [path.read_text("utf-8") for path in suite.pytester.path.rglob("*.yaml")]
    assert len(stored) == 1 + refused and secret not in "".join(stored)
