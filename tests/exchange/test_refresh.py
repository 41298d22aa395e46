"""The mode `refresh` pays for what is missing, stale or carried over, and for nothing else."""

import asyncio
import re
import shutil
import uuid
from contextvars import Context

import openai
import pytest
import yaml

import llmtape
from llmtape._config import settings
from tests.cassette.version2 import calls
from tests.support import answers, wire
from tests.support.calls import ask, ask_async

LONG_AGO, FUTURE = "2001-01-01T00:00:00+00:00", "2999-01-01T00:00:00+00:00"


def backdate(path, *places):
    """Make these answers stale, and no others."""
    document = yaml.safe_load(path.read_bytes())
    dates = (LONG_AGO if at in places else FUTURE for at in range(len(document["responses"])))
    text = re.sub('recorded_at: ".*"', lambda _: f'recorded_at: "{next(dates)}"', path.read_text())
    path.write_text(text)


@pytest.fixture
def talk(clients, set_mode):
    """`talk(mode, "a", "b")` is a new run that asks each in one tape."""
    client = clients.openai()

    def talk(mode, *prompts, name="chat", **options):
        set_mode(mode)
        with llmtape.tape(name, **options):
            return [ask(client, prompt) for prompt in prompts]

    return talk


@pytest.fixture
def all_is_stale(monkeypatch):
    monkeypatch.setitem(settings.project().options, "max_age_days", 0)


@pytest.mark.parametrize("stream", [False, True])
def test_it_replaces_the_stale_adds_the_missing_and_replays_the_rest(
    sdk, stream, clients, set_mode, cassettes
):
    def program(mode, *prompts):
        set_mode(mode)
        with llmtape.tape("chat"):
            return [ask(clients.make(sdk), prompt, stream=stream) for prompt in prompts]

    program("record", "old")
    backdate(cassettes()[0], 0)
    program("record", "young")
    said = ["Answer 3 to old", "Answer 2 to young", "Answer 4 to new"]
    for mode in "refresh", "refresh", "replay":
        assert program(mode, "old", "young", "new") == said
    assert len(cassettes()) == 3


def test_identical_requests_keep_their_order_and_their_fresh_answers(talk, cassettes):
    talk("record", *"aaaa")
    backdate(cassettes()[0], 1, 3)
    said = [f"Answer {number} to a" for number in (1, 5, 3, 6, 7)]
    assert talk("refresh", *"aaaaa") == talk("replay", *"aaaaa") == said


async def test_identical_requests_side_by_side_replay_as_they_were_answered(
    clients, provider, set_mode, cassettes
):
    async def program(mode):
        set_mode(mode)
        async with llmtape.tape("chat"):
            return await asyncio.gather(*(ask_async(client) for _ in range(3)))

    client = clients.async_openai()
    old = await program("record")
    backdate(cassettes()[0], 0, 1, 2)
    new = await program("refresh")
    assert set(old).isdisjoint(new) and await program("replay") == new
    assert len(provider.requests) == 6


def test_with_no_age_allowed_a_run_pays_once(talk, clients, provider, all_is_stale, logged):
    talk("record", "a", "a")
    said = talk("refresh", "a", "a", "b")
    with llmtape.tape("chat"):  # in the same run
        assert [ask(clients.openai(), prompt) for prompt in "aab"] == said
    assert said == ["Answer 3 to a", "Answer 4 to a", "Answer 5 to b"]
    assert (len(provider.requests), logged()) == (5, [])


def test_several_processes_pay_once_in_the_mode_of_the_config_file(project, provider):
    project.write(".llmtape.toml", 'mode = "refresh"\nmax_age_days = 0')
    source = """
        import llmtape, openai
        from concurrent.futures import ProcessPoolExecutor

        @llmtape.tape("chat")
        def work(_):
            create = openai.OpenAI().responses.create
            return tuple(create(model="m", input="Hi").output_text for _ in range(3))

        if __name__ == "__main__":
            with ProcessPoolExecutor(3) as pool:
                print(*set(pool.map(work, range(6))))
    """
    for first in 1, 4:
        said = tuple(f"Answer {number} to Hi" for number in range(first, first + 3))
        assert project.run(source, env=provider.env).stdout == f"{said}\n"
    assert len(provider.requests) == 6


def test_an_answer_that_another_tape_has_just_replaced_is_read_again(talk, clients, cassettes):
    talk("record", "a", "a")
    backdate(cassettes()[0], 1)
    client = clients.openai()
    talk("refresh")
    with llmtape.tape("chat"):
        first = ask(client, "a")
        other = llmtape.tape("chat")(lambda: [ask(client, "a") for _ in range(2)])
        theirs = Context().run(other)  # outside this tape, as another process is
        assert [first, ask(client, "a")] == theirs == ["Answer 1 to a", "Answer 3 to a"]


@pytest.mark.parametrize("failure", [wire.failure(400), wire.failure(500), wire.hang_up()])
@pytest.mark.parametrize("options", [{}, {"name": "other", "also": ["chat"]}], ids=["own", "also"])
def test_an_error_leaves_the_old_answer(failure, options, talk, provider, cassettes, saved):
    said = talk("record", "a")
    backdate(cassettes()[0], 0)
    before = saved()
    provider.queue(failure)
    with pytest.raises(openai.APIError):
        talk("refresh", "a", **options)
    assert saved() == before and talk("replay", "a", **options) == said


def test_a_run_that_stops_half_way_names_the_mode(project, provider):
    source = """
        import llmtape, openai
        with llmtape.tape("chat"):
            for prompt in "ab":
                openai.OpenAI(max_retries=0).responses.create(model="m", input=prompt)
    """
    provider.queue(wire.whole(answers.response("Fine.")), wire.failure(500))
    done = project.run(source, env=provider.env | {"LLMTAPE_MODE": "Refresh"}, check=False)
    assert "run again in the mode refresh." in done.stderr


def test_a_pinned_tape_replays_and_warns(talk, clients, cassettes, set_mode, logged):
    said = talk("record", "a")
    backdate(cassettes()[0], 0)
    set_mode("refresh")
    with llmtape.tape("outer", mode="replay"), llmtape.tape("chat", mode="refresh"):
        assert [ask(clients.openai(), "a")] == said
    assert "LLMTAPE_MODE=refresh" in logged()[0]


def test_another_tapes_file_is_copied_and_not_changed(talk, cassettes):
    talk("record", "a", "a")
    [theirs] = cassettes()
    backdate(theirs, 1)
    before = theirs.read_bytes()
    for mode in "refresh", "refresh", "replay":
        assert talk(mode, *"aa", name="other", also=["chat"]) == ["Answer 1 to a", "Answer 3 to a"]
    assert theirs.read_bytes() == before


def test_a_file_from_before_a_new_rule_is_refreshed_once(talk, provider, cassettes):
    talk("record", f"Find {uuid.uuid4()}")
    backdate(cassettes()[0], 0)
    for mode in "refresh", "refresh", "replay":
        prompt = f"Find {uuid.uuid4()}"
        assert talk(mode, prompt, mask=["uuid"]) == [f"Answer 2 to {prompt}"]


def test_a_file_with_other_clock_readings_keeps_its_fresh_answers(talk, cassettes):
    same, apart = (f"2026-01-01T10:00:00 to 2026-01-01T10:00:0{second}" for second in (0, 1))
    talk("record", same, same, mask=["datetime"])
    backdate(cassettes()[0], 1)
    for mode, prompt in ("refresh", apart), ("refresh", apart), ("replay", same):
        said = talk(mode, prompt, prompt, mask=["datetime"])
        assert [answer[:8] for answer in said] == ["Answer 1", "Answer 3"]


def test_the_polls_after_a_refreshed_one_are_live_too(clients, provider, set_mode, cassettes):
    def poll(mode, *statuses):
        provider.queue(*(wire.whole({"id": "b1", "status": status}) for status in statuses))
        set_mode(mode)
        with llmtape.tape("job"):
            return [clients.openai().batches.retrieve("b1").status for _ in range(2)]

    poll("record", "validating", "in_progress")
    backdate(cassettes()[0], 0)
    statuses = ["finalizing", "completed"]
    assert poll("refresh", *statuses) == poll("replay") == statuses


def test_a_stale_tool_runs_again_and_a_fresh_one_does_not(set_mode, cassettes):
    results = iter(range(9))
    count = llmtape.tool(lambda: next(results), name="count")

    def program(mode):
        set_mode(mode)
        with llmtape.tape("tools"):
            return [count(), count()]

    program("record")
    backdate(cassettes()[0], 0)
    assert program("refresh") == program("refresh") == program("replay") == [2, 1]


@pytest.mark.parametrize("program", calls.PROVEN)
def test_version_2_files_are_left_while_fresh_and_replaced_once_stale(
    program, clients, provider, set_mode, cassette_dir, cassettes, saved
):
    def run(mode):
        set_mode(mode)
        return calls.run(program, clients)

    shutil.copytree(calls.CASSETTES, cassette_dir)
    for path in cassettes():
        backdate(path)
    before, old = saved(), run("refresh")
    assert (saved(), provider.requests) == (before, [])

    for path in cassettes():
        backdate(path, 0, 1)
    new = run("refresh")
    assert run("refresh") == run("replay") == new
    assert len(provider.requests) == len(new) == len(old)


def test_a_version_2_file_that_serves_two_requests_gives_neither_the_others_answer(
    clients, set_mode, cassette_dir
):
    shutil.copytree(calls.CASSETTES, cassette_dir)
    [shared] = cassette_dir.glob("decisions_*")
    backdate(shared, 1)
    before = shared.read_bytes()
    for mode in "refresh", "replay":
        set_mode(mode)
        first, second = calls.run(calls.decisions, clients)
        assert re.match("Answer 1 .*approved", first) and re.match("Answer 2 .*declined", second)
    assert shared.read_bytes() == before
