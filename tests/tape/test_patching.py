"""llmtape touches an SDK only when a tape needs it, and never goes on without a hook."""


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
