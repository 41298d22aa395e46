"""The names of pytest-recording and pytest-vcr, under `vcr_marker`."""

import pytest


@pytest.fixture
def moved(suite):
    suite.write(".llmtape.toml", "vcr_marker = true", prelude="")
    return suite


def test_the_marker_and_its_flags_work_as_our_own(moved):
    moved.write(
        "test_a.py",
        """
        @pytest.mark.vcr
        def test_a(vcr, record_mode):
            assert ask().endswith("to Hi")
            print("played", vcr and vcr.play_count, record_mode)
        def test_unmarked(vcr): assert vcr is None
        """,
    )
    assert moved.run("--strict-markers", failed=1, passed=1).sent == []
    assert moved.run("--record-mode=once", passed=2).sent == ["Hi"]
    assert moved.cassettes() == ["test_a/test_a"]
    result = moved.run("-s", passed=2)
    assert result.sent == [] and "played 1 none" in result.text
    assert moved.run("--disable-recording", passed=2).sent == ["Hi"]


def test_without_the_key_the_names_are_not_ours(suite):
    suite.write("test_a.py", "def test_a(): pass")
    assert suite.run("--record-mode=none").ret == pytest.ExitCode.USAGE_ERROR


def test_other_remote_traffic_is_refused_unless_the_run_records(moved, public_url):
    moved.write(
        "test_a.py",
        f"""
        import re, socket
        def reach(host): socket.create_connection((host, {public_url.rpartition(":")[2]})).close()

        @pytest.mark.vcr
        def test_remote(): reach("provider.test")
        @pytest.mark.vcr
        def test_local(): reach("localhost")
        @pytest.mark.block_network
        def test_blocked(): reach("localhost")
        @pytest.mark.block_network(allowed_hosts=["provider"])
        def test_allowed(): reach("provider.test")
        @pytest.mark.vcr(ignore_hosts=["provider.test"])
        def test_ignored(): reach("provider.test")
        @pytest.mark.vcr(ignore_hosts=[re.compile(r"(provider|other)\\.test")])
        def test_ignored_by_pattern(): reach("provider.test")
        """,
    )
    result = moved.run(passed=4, failed=2)
    assert "services = ['provider.test']" in result.text
    assert "block_network(allowed_hosts=['localhost'])" in result.text
    moved.run("--record-mode=once", passed=5, failed=1)
    moved.run("--block-network", "-k", "test_local", failed=1)


def test_a_pattern_in_ignore_hosts_lets_a_model_call_out(moved):
    moved.write(
        "test_a.py",
        r"""
        import re
        @pytest.mark.vcr(ignore_hosts=[re.compile(r"^127\..*$")])
        def test_a(): ask("Live")
        @pytest.mark.vcr(ignore_hosts=[re.compile(r"128\..*")])
        def test_b(): ask("Taped")
        """,
    )
    assert moved.run(passed=1, failed=1).sent == ["Live"]


def test_use_cassette_tapes_a_block_under_the_flags_of_pytest_vcr(suite):
    suite.write(".llmtape.toml", 'vcr_marker = "pytest-vcr"', prelude="")
    suite.write(
        "test_a.py",
        """
        @pytest.mark.vcr
        def test_a(vcr, disable_recording):
            with vcr.use_cassette("inner.yaml") as cassette: ask("Inner")
            assert vcr.use_cassette("other")(lambda: 7)() == 7
            async def late(): pass
            for decorator in vcr.use_cassette, vcr.use_cassette("other"):
                with pytest.raises(pytest.UsageError, match="with vcr.use_c"): decorator(late)
            ask("Outer")
            assert cassette.call_count == (0 if disable_recording else 1)
        """,
    )
    assert suite.run(failed=1).sent == []
    assert suite.run("--vcr-record=once", passed=1).sent == ["Inner", "Outer"]
    assert suite.cassettes() == ["test_a/inner", "test_a/test_a"]
    assert suite.run("--llm-prune", passed=1).sent == []
    assert suite.run(passed=1).sent == []
    assert suite.run("--disable-vcr", passed=1).sent == ["Inner", "Outer"]


def test_match_on_never_ignores_the_messages(moved):
    source = """
        @pytest.mark.vcr(match_on=["method"])
        def test_a(): ask({!r})
        """
    moved.write("test_a.py", source.format("One"))
    moved.run("--record-mode=once", passed=1)
    moved.write("test_a.py", source.format("Two"))
    assert "the request changed" in moved.run(failed=1).text


@pytest.mark.parametrize("marker", ["vcr", "llm_record"])
def test_an_untaped_test_gets_the_sdks_error_for_a_missing_key(moved, marker):
    moved.drop_keys()
    moved.write(
        "test_a.py",
        f"""
        import openai
        pytestmark = pytest.mark.{marker}

        def test_taped(): openai.OpenAI().close()
        @pytest.mark.llm_untaped
        def test_untaped():
            with pytest.raises(openai.OpenAIError, match="api_key"): openai.OpenAI()
        """,
    )
    moved.run("--record-mode=none", passed=2)


@pytest.mark.parametrize(
    ("marker", "flags"), [("record_mode='once'", []), ("", ["--record-mode=new_episodes"])]
)
def test_a_test_that_was_left_behind_pays_for_nothing(moved, marker, flags):
    moved.write("test_a.py", f"@pytest.mark.vcr({marker})\ndef test_a(): ask()")
    old = moved.pytester.path / "cassettes/test_a/test_a.yaml"
    old.parent.mkdir(parents=True)
    old.write_text("interactions: []")
    result = moved.run(*flags, failed=1)
    assert result.sent == [] and "test_a.yaml has not been moved" in result.text
    old.unlink()
    assert moved.run(*flags, passed=1).sent == ["Hi"]
