"""llmtape touches an SDK only when a tape needs it, and never goes on without a hook."""

import copy
import pickle
import threading

import llmtape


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


def test_a_vanished_target_is_an_error_each_time_a_tape_is_entered(project):
    done = project.run(
        """
        import llmtape, openai._base_client
        del openai._base_client.AsyncAPIClient.request

        for attempt in range(2):
            try:
                with llmtape.tape():
                    print("entered")
            except llmtape.TapeUnsupportedError as error:
                print("AsyncAPIClient.request" in str(error))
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
