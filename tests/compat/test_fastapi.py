"""A `StreamingResponse` from a taped generator, served by uvicorn."""

import contextlib
import socket
import threading

import fastapi
import httpx
import pytest
import uvicorn
from fastapi.responses import StreamingResponse

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask, ask_async, send, text_of


def build_app(clients, **options):
    """Each route streams the answer to a prompt, then to a second call."""
    app, client, async_client = fastapi.FastAPI(), clients.openai(), clients.async_openai()

    @llmtape.tape("words", **options)
    def words(prompt):
        for asked in (prompt, f"{prompt} again"):
            for chunk in send(client, asked, stream=True):
                yield text_of(chunk)
        yield f" ({llmtape.current().call_count} calls)"

    @llmtape.tape("words", **options)
    async def async_words(prompt):
        for asked in (prompt, f"{prompt} again"):
            async for chunk in await send(async_client, asked, stream=True):
                yield text_of(chunk)
        yield f" ({llmtape.current().call_count} calls)"

    @contextlib.contextmanager
    def own_manager():
        with llmtape.tape("words", **options):
            yield

    def steps():
        with contextlib.ExitStack() as stack:
            stack.enter_context(own_manager())
            yield ask(client)
            yield ask(client)

    async def async_steps():
        with own_manager():
            yield await ask_async(async_client)
            yield await ask_async(async_client)

    app.get("/sync/steps")(lambda: StreamingResponse(steps()))
    app.get("/async/steps")(lambda: StreamingResponse(async_steps()))

    @app.get("/sync/words")
    def sync_route(prompt: str):
        return StreamingResponse(words(prompt))

    @app.get("/async/words")
    async def async_route(prompt: str):
        return StreamingResponse(async_words(prompt))

    @app.get("/sync/taped")
    def is_taped():
        return llmtape.current() is not None

    @app.get("/async/taped")
    async def async_is_taped():
        return llmtape.current() is not None

    return app


@pytest.fixture(params=["sync", "async"])
def serve(request, clients):
    """`serve(**tape_options)` starts the app, and returns a client for it."""
    with contextlib.ExitStack() as stack:

        def serve(**options):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = uvicorn.Config(build_app(clients, **options), log_config=None, ws="none")
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/{request.param}"
            return stack.enter_context(httpx.Client(base_url=url, timeout=30))

        yield serve


def test_the_tape_lasts_as_long_as_the_stream_and_stays_in_its_request(serve, provider, set_mode):
    browser = serve()
    held = wire.stream(*answers.chat_events("Slow answer. "))
    gate = wire.held(held, after=1)
    provider.queue(held)
    set_mode("record")
    with browser.stream("GET", "/words?prompt=slow") as response:
        pieces = response.iter_text()
        slow = next(pieces)
        assert browser.get("/taped").json() is False
        quick = browser.get("/words?prompt=quick").text
        gate.set()
        slow += "".join(pieces)
    assert quick == "Answer 2 to quickAnswer 3 to quick again (2 calls)"
    assert slow == "Slow answer. Answer 4 to slow again (2 calls)"
    assert browser.get("/taped").json() is False

    provider.stop()
    set_mode(None)
    assert [browser.get(f"/words?prompt={name}").text for name in ("quick", "slow")] == [
        quick,
        slow,
    ]


def test_each_request_starts_the_script_again(serve, provider):
    browser = serve(script=["One. ", "Two."])
    assert [browser.get("/words?prompt=Hi").text for _ in "12"] == ["One. Two. (2 calls)"] * 2
    assert provider.requests == []


def test_a_tape_that_the_apps_own_context_manager_enters_lasts_across_yields(serve, provider):
    browser = serve(script=["One. ", "Two."])
    assert [browser.get("/steps").text for _ in "12"] == ["One. Two."] * 2
    assert browser.get("/taped").json() is False
    assert provider.requests == []
