"""llmtape touches an SDK only when a tape needs it, and never goes on without a hook."""

import copy
import pickle
import threading
from contextlib import nullcontext

import pytest

import llmtape
from llmtape._adapters.shared import releases
from tests.support.clients import http_library


def test_importing_llmtape_and_entering_a_tape_import_no_sdk_and_no_pytest(project):
    done = project.run(
        """
        import sys, llmtape
        with llmtape.tape():
            pass
        heavy = {"openai", "anthropic", "google.genai", "httpx", "httpx2", "pytest"}
        print(sorted(heavy & set(sys.modules)))
        """
    )
    assert done.stdout == "[]\n"


def test_an_sdk_first_imported_inside_a_tape_is_taped(project, provider):
    done = project.run(
        """
        import llmtape
        with llmtape.tape():
            import openai
            openai.responses.create(model="gpt-test", input="Hi")
        """,
        env=provider.env,
        check=False,
    )
    assert "CassetteNotFoundError" in done.stderr
    assert provider.requests == []


def test_off_patches_nothing(project, provider):
    done = project.run(
        """
        import concurrent.futures, threading, llmtape, openai
        from openai._base_client import SyncAPIClient

        def methods():
            owners = SyncAPIClient, threading.Thread, concurrent.futures.ThreadPoolExecutor
            return [id(value) for owner in owners for value in vars(owner).values()]

        @llmtape.tape
        def greet():
            return openai.responses.create(model="gpt-test", input="Hi").output_text

        before = methods()
        print(greet(), methods() == before)
        """,
        env={**provider.env, "LLMTAPE_MODE": "off"},
    )
    assert done.stdout == "Answer 1 to Hi True\n"


def test_the_installed_sdks_have_every_hook(clients, sdk):
    with llmtape.tape():
        clients.make(sdk)
    assert [each.missing for each in releases.sdks.values() if each.provider == sdk] == [set()]


def test_an_sdk_whose_call_hook_has_moved_is_taped_at_the_wire_or_refused(project, provider):
    done = project.run(
        """
        import asyncio, anthropic, llmtape, openai
        from openai._base_client import AsyncAPIClient, SyncAPIClient

        # The clients still find the method, but it is no longer where llmtape looks.
        for base, client in (SyncAPIClient, openai.OpenAI), (AsyncAPIClient, openai.AsyncOpenAI):
            client.request = base.request
            del base.request

        async def call(result):
            return await result if asyncio.iscoroutine(result) else result

        async def use(client):
            async with llmtape.tape(type(client).__name__, mode=mode) as tape:
                print((await call(client.responses.create(model="m", input="Hi"))).output_text)
                try:
                    await call(client.images.generate(prompt="A cat"))
                except (openai.APIConnectionError, llmtape.TapeUnsupportedError):
                    print(tape.misses.pop())

        for mode in "record", "replay":
            for kind in openai.OpenAI, openai.AsyncOpenAI:
                asyncio.run(use(kind(max_retries=0)))
        with llmtape.tape(script=["Scripted"]):
            message = anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=[])
        print(message.content[0].text)
        """,
        env=provider.env,
    )
    lines = done.stdout.splitlines()
    assert lines[::2] == ["Answer 1 to Hi", "Answer 2 to Hi"] * 2 + ["Scripted"]
    [refusal] = set(lines[1::2])
    assert "AsyncAPIClient.request is missing" in refusal
    assert "Upgrade llmtape, or pin openai" in refusal
    assert len(provider.requests) == 2


def test_a_missing_hook_refuses_what_would_go_through_aiohttp(project, provider):
    done = project.run(
        """
        import asyncio, aiohttp, llmtape
        from google import genai

        api = genai._api_client.BaseApiClient
        use_aiohttp = api._use_aiohttp
        del api._use_aiohttp
        genai.client.BaseApiClient = type("Moved", (api,), {"_use_aiohttp": use_aiohttp})

        async def main():
            client = genai.Client()
            async with llmtape.tape(script=["Scripted"]) as tape:
                print(client.models.generate_content(model="m", contents="Hi").text)
                try:
                    await client.aio.models.generate_content(model="m", contents="Hi")
                except llmtape.TapeUnsupportedError:
                    print(tape.misses.pop())
                async with aiohttp.ClientSession() as session:
                    await session.get(client._api_client._http_options.base_url + "/own")
            await client.aio.models.generate_content(model="m", contents="Outside")

        asyncio.run(main())
        """,
        env=provider.env,
    )
    assert done.stdout.startswith("Scripted\n") and "_use_aiohttp is missing" in done.stdout
    own, outside = provider.requests
    assert own.path.endswith("/own") and b"Outside" in outside.body


@pytest.mark.parametrize("module", ["openai.resources.novel", "my_app"])
def test_replay_refuses_a_route_that_an_sdk_sends_past_its_hooks(
    clients, provider, recording, set_mode, module
):
    code = compile("http.post(url)", module, "exec")
    names = {"__name__": module, "http": clients.openai()._client, "url": f"{provider.url}/novel"}
    with recording():
        exec(code, names)
    set_mode(None)
    refused = pytest.raises(llmtape.TapeUnsupportedError, match=r"new route.*Upgrade llmtape")
    with nullcontext() if module == "my_app" else refused, llmtape.tape():
        exec(code, names)
    assert len(provider.requests) == (2 if module == "my_app" else 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("import openai", "Upgrade llmtape, or pin openai"),
        ("import {0}; del {0}.Client._transport_for_url", "_transport_for_url is missing"),
    ],
    ids=["an SDK on an unknown HTTP library", "httpx without its hook"],
)
def test_no_tape_is_entered_if_calls_would_not_be_seen(project, change, message):
    project.write("openai.py", "import urllib.request; __version__ = '99.0'")
    done = project.run(
        f"""
        import llmtape
        {change.format(http_library("openai").__name__)}

        for attempt in range(2):
            try:
                with llmtape.tape():
                    print("entered")
            except llmtape.TapeUnsupportedError as error:
                print({message!r} in str(error))
        """
    )
    assert done.stdout == "True\nTrue\n"


def test_mocks_that_are_active_at_the_first_tape_spoil_no_later_one(project, provider):
    done = project.run(
        """
        import threading, llmtape, openai
        from unittest import mock

        request = "openai._base_client.SyncAPIClient.request"
        with mock.patch("openai.OpenAI"), mock.patch("threading.Thread"), mock.patch(request):
            with llmtape.tape():
                pass

        def draw():
            try:
                openai.OpenAI(api_key=None).images.generate(model="m", prompt="A cat")
            except llmtape.CassetteNotFoundError:
                print("missed")

        with llmtape.tape() as tape:
            thread = threading.Thread(target=draw)
            thread.start()
            thread.join()
            tape.misses.clear()
        """,
        env={"OPENAI_BASE_URL": provider.url},
    )
    assert done.stdout == "missed\n" and provider.requests == []


def test_a_method_taken_before_the_first_tape_still_sends_inside_it(project, provider):
    done = project.run(
        """
        import functools, llmtape, openai
        stream = functools.partial(openai.OpenAI().chat.completions.stream, model="m")
        manager = llmtape.tape(script=["Scripted"])(stream)(messages=[])
        with manager as events:
            print(events.get_final_completion().choices[0].message.content)
        """,
        env=provider.env,
    )
    assert done.stdout == "Scripted\n"


def test_the_first_tape_waits_for_another_thread_to_import_the_sdk(project, provider):
    done = project.run(
        """
        import sys, threading, time, llmtape
        threading.Thread(target=__import__, args=["openai"]).start()
        while "openai" not in sys.modules:
            time.sleep(0.001)
        with llmtape.tape(script=["Scripted"]):
            print(sys.modules["openai"].responses.create(model="m", input="Hi").output_text)
        """,
        env=provider.env,
    )
    assert done.stdout == "Scripted\n"


def test_a_threads_run_stays_a_method_for_tracers_that_wrap_it():
    go = threading.Event()
    seen = []

    class Watched(threading.Thread):
        def __setattr__(self, name, value):
            if name == "run":
                seen.append(value.__self__)
            super().__setattr__(name, value)

    thread = Watched(target=go.wait)
    with llmtape.tape():
        thread.start()
    go.set()
    thread.join()
    assert seen == [thread]


def test_wrapped_methods_copy_and_pickle(clients):
    with llmtape.tape():
        create = clients.openai().embeddings.create
    unbound = type(create.__self__).create
    assert copy.copy(create) == create
    assert copy.deepcopy(unbound) == pickle.loads(pickle.dumps(unbound)) == unbound
