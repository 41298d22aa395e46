"""A miss comes at once, explains itself, and can't be swallowed."""

import contextlib
import pickle
import re
import threading

import pytest
from google import genai

import llmtape
from tests.support.calls import ask, send
from tests.support.results import done, every


def ends_with_a_command(message):
    return re.search(
        r"llmtape_mode=record\S* pytest \S*test_app|llmtape \w+", message.splitlines()[-1]
    )


def test_nothing_recorded_mentions_off_for_production(clients, miss, sdk):
    message = miss(ask, clients.make(sdk))
    assert "nothing recorded" in message
    assert "llmtape_mode=off" in message
    assert ends_with_a_command(message)


def test_all_answers_used_counts_them(clients, recording, miss):
    client = clients.openai()
    with recording():
        ask(client), ask(client), ask(client)
    message = miss(lambda: [ask(client) for _ in range(4)])
    assert "all 3 answers used" in message
    assert ends_with_a_command(message)


@pytest.mark.parametrize("name", ["former", "folder/former"])
def test_recorded_under_another_name_shows_that_file(clients, recording, miss, cassettes, name):
    with recording(name):
        ask(clients.openai())
    message = miss(ask, clients.openai())
    assert "recorded under another name" in message
    assert cassettes()[0].name in message
    assert ends_with_a_command(message)


@pytest.mark.parametrize("name", ["former", "tests.test_rooms/test_books", "Rooms/test[a b]"])
def test_the_also_that_a_miss_suggests_finds_the_answer(clients, recording, replaying, name):
    with recording(name):
        said = ask(clients.openai())
    with pytest.raises(llmtape.CassetteNotFoundError) as error, replaying():
        ask(clients.openai())
    with replaying(also=re.findall(r'also=\["(.+)"]', str(error.value))):
        assert ask(clients.openai()) == said


def test_a_changed_request_shows_the_nearest_cassette_and_each_field(
    clients, recording, miss, cassettes
):
    client = clients.openai()
    with recording():
        ask(client, "Will it rain in Oslo today?", seed=1)
        [nearest] = cassettes()
        ask(client, "Translate this poem.", seed=1)
        ask(client, "Count to ten.", seed=1)
    message = miss(ask, client, "Will it rain in Bergen today?", seed=2)
    assert "the request changed" in message
    assert nearest.name in message
    assert re.search(r"messages\W0\W+content", message)
    assert all(word in message for word in ("seed", "oslo", "bergen"))
    assert ends_with_a_command(message)


def test_a_word_changed_deep_in_a_long_prompt_is_shown_in_its_context(clients, recording, miss):
    filler = " ".join(f"word{number}" for number in range(10_000))
    with recording():
        ask(clients.openai(), f"{filler} always answer politely {filler}")
    message = miss(ask, clients.openai(), f"{filler} always refuse politely {filler}")
    assert re.search(r"always\W+answer", message)
    assert re.search(r"refuse\W+politely", message)
    assert len(message) < 2000


def test_a_prompt_cannot_send_escape_codes_to_the_terminal(clients, recording, miss):
    with recording():
        ask(clients.openai(), "Plain text")
    message = miss(ask, clients.openai(), "Plain \x1b[2J text")
    assert "[2j" in message
    assert "\x1b" not in message


@pytest.mark.parametrize("stream", [False, True])
async def test_a_miss_is_neither_wrapped_nor_retried(make_client, replaying, sleeps, sdk, stream):
    retries = {"http_options": {"retry_options": {"attempts": 5}}}
    client = make_client(sdk, **(retries if sdk == "gemini" else {"max_retries": 5}))
    with replaying() as tape:
        with pytest.raises(llmtape.CassetteNotFoundError):
            await (every if stream else done)(send(client, stream=stream))
        assert len(tape.misses) == 1
        tape.misses.clear()
    assert sleeps == []


@pytest.mark.skipif(not hasattr(genai.Client, "interactions"), reason="not in this release")
async def test_a_missed_interaction_is_neither_wrapped_nor_retried(make_client, replaying, sleeps):
    with pytest.raises(llmtape.CassetteNotFoundError), replaying():
        await done(make_client("gemini").interactions.create(model="gemini-test", input="Hi"))
    assert sleeps == []


def test_a_miss_is_an_llmtape_error_that_pickles(clients, replaying):
    with pytest.raises(llmtape.LLMTapeError) as caught, replaying():
        ask(clients.openai())
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (llmtape.CassetteNotFoundError, str(caught.value))


def ask_or_default(client):
    try:
        return ask(client)
    except Exception:
        return "default"


def test_a_swallowed_miss_still_fails_the_tape(clients, miss, sdk):
    assert "nothing recorded" in miss(ask_or_default, clients.make(sdk))


async def test_a_swallowed_miss_fails_every_kind_of_taped_function(clients):
    client = clients.openai()

    async def coroutine():
        return ask_or_default(client)

    def generator():
        yield ask_or_default(client)

    async def async_generator():
        yield ask_or_default(client)

    for function, read in [(coroutine, done), (generator, every), (async_generator, every)]:
        with pytest.raises(llmtape.CassetteNotFoundError):
            await read(llmtape.tape(function)())


def test_a_miss_swallowed_in_a_thread_fails_the_tape(clients, miss):
    thread = threading.Thread(target=ask_or_default, args=(clients.openai(),))
    assert "nothing recorded" in miss(lambda: (thread.start(), thread.join()))


def test_a_miss_swallowed_around_an_inner_tape_fails_the_outer_one(clients, replaying):
    with pytest.raises(llmtape.CassetteNotFoundError), replaying(), contextlib.suppress(Exception):
        llmtape.tape("inner")(ask)(clients.openai())


def test_a_swallowed_miss_never_hides_the_bodys_own_failure(clients, replaying):
    with pytest.raises(KeyError), replaying():
        raise KeyError(ask_or_default(clients.openai()))


def test_clearing_the_misses_acknowledges_them(clients, replaying):
    with replaying() as tape:
        assert ask_or_default(clients.openai()) == "default"
        assert len(tape.misses) == 1
        tape.misses.clear()


@pytest.mark.parametrize("code", [None, 0])
def test_a_swallowed_miss_fails_a_program_that_exits_with_success(clients, code):
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape():
        with contextlib.suppress(Exception):
            ask(clients.openai())
        raise SystemExit(code)


def failing_check(call):
    assert call.model == "another"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"normalize": lambda body: body["absent"]}, KeyError),
        ({"script": failing_check}, AssertionError),
    ],
)
def test_a_swallowed_error_in_the_tests_own_function_fails_the_tape(clients, options, error):
    with pytest.raises(error), llmtape.tape(**options), contextlib.suppress(Exception):
        ask(clients.openai())
