"""The command `show`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Any

import click

from llmtape._cassette.answers import is_carried_over
from llmtape._cassette.folder.catalog import Catalog
from llmtape._cassette.folder.view import CassetteView, latest
from llmtape._cassette.python_values.spelling import spelled, spelled_tool_call
from llmtape._cli import options
from llmtape._cli.output import count, money, say, say_json
from llmtape._commands.conversations import conversations
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._http.kinds import SERVICE, TOOL
from llmtape._providers.cost import Prices
from llmtape._providers.lenient_json import as_dict, loads
from llmtape._providers.parsed_call import ParsedCall
from llmtape._request.redact import redactor_for
from llmtape._util.log import shown

_LISTED = 10


@click.command()
@click.argument("name")
@options.cassette_dir
@options.as_json
def show(name: str, cassette_dir: Path | None, as_json: bool) -> None:
    """Print a cassette as a transcript, or a tape's conversations.

    NAME is a name, a path, a hash, or any pattern that matches within one tape.
    """
    catalog = options.catalog(cassette_dir)
    cassettes = list(map(CassetteView, _of_one_tape(catalog, name)))
    if len(cassettes) > 1:
        _show_tape(cassettes, catalog, as_json)
    elif as_json:
        say_json(_facts(cassettes[0], catalog))
    else:
        _say_cassette(_facts(cassettes[0], catalog))


def _of_one_tape(catalog: Catalog, name: str) -> list[Path]:
    paths = catalog.select(name)
    tapes = sorted({catalog.name(path).rpartition("_")[0] for path in paths})
    if len(tapes) == 1:
        return paths
    if tapes:
        names = [f"  {tape}" for tape in tapes[:_LISTED]]
        raise CassetteError("\n".join([f"{len(tapes)} tapes match {name}, such as:", *names]))
    if name.endswith(".yaml") and Path(name).is_file():
        return [Path(name).absolute()]
    raise CassetteError(f"No cassette matches {name} in {shown(catalog.folder)}.")


def _facts(stored: CassetteView, catalog: Catalog) -> dict[str, Any]:
    call = stored.call()
    facts = {
        "name": catalog.name(stored.path),
        "function": stored.function,
        "provider": stored.cassette.provider,
        "url": stored.request.url,
        "model": call.model,
        "whole": stored.whole_request is not None,
        "system": call.transcript.system,
        "tools": call.transcript.tools,
        "messages": [asdict(message) for message in call.transcript.messages],
        "request": stored.request.body,
        "answers": [each for e in stored.cassette.responses for each in _answers(stored, e)],
    }
    # A file from llmtape 0.1, or one edited by hand, may hold a key.
    return dict(redactor_for(Settings({}).redact).for_kind(stored.kind).value(facts))


def _show_tape(cassettes: list[CassetteView], catalog: Catalog, as_json: bool) -> None:
    current, tape = latest(cassettes), catalog.name(cassettes[0].path).rpartition("_")[0]
    talks = [[_facts(stored, catalog) for stored in talk] for talk in conversations(current)]
    if as_json:
        say_json({"tape": tape, "conversations": talks})
        return
    for number, talk in enumerate(talks, 1):
        say("\n" * (number > 1) + f"{tape}, conversation {number}", bold=True)
        before = None
        for facts in talk:
            if facts["url"].startswith(f"{TOOL} "):
                _say_tool_call(facts)
            elif facts["provider"] == SERVICE:
                _say_turn("service", [facts["url"], facts["request"] and _json(facts["request"])])
                _say_answers(facts)
            else:
                _say_model_call(facts, before)
                before = facts
    if replaced := len(cassettes) - len(current):
        say(f"\nLeft out: {count(replaced, 'cassette')} that accept has replaced.")


def _answers(stored: CassetteView, entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    told = stored.call().transcript.messages
    for call in stored.turns(entry, stored.request):  # On a connection, the app goes on talking.
        messages = call.transcript.messages
        news, told = messages[len(told) :] if messages[: len(told)] == told else messages, messages
        yield _answer(stored, entry, call) | ({"after": [*map(asdict, news)]} if news else {})


def _answer(stored: CassetteView, entry: dict[str, Any], call: ParsedCall) -> dict[str, Any]:
    assert call.answer
    history = {
        "carried_over": is_carried_over(entry),
        "answered_by": stored.answered_by(entry),
        "metadata": entry.get("metadata", {}),
    }
    if call.method == TOOL:
        return as_dict(loads(call.answer.content)) | history
    output = call.output
    is_read = output.outcome == "success" and bool(output.text or output.tool_calls)
    return {
        "outcome": output.outcome,
        "status": call.answer.status,
        "streamed": "stream" in entry,
        "text": output.text,
        "tool_calls": [asdict(tool_call) for tool_call in output.tool_calls],
        # Errors, vectors and the answers of other APIs have no transcript.
        "body": None if is_read else entry.get("file") or _start_of(call.answer.content),
        "input_tokens": call.usage.input_tokens,
        "output_tokens": call.usage.output_tokens,
        "cost": Prices().of(call),
        **history,
    }


def _start_of(content: bytes, most: int = 1000) -> str:
    return content[:most].decode(errors="replace") + ("..." if len(content) > most else "")


def _say_cassette(facts: dict[str, Any]) -> None:
    say(facts["name"], bold=True)
    if facts["url"].startswith(f"{TOOL} "):
        say(f"function: {facts['function']}")
        _say_tool_call(facts)
        return
    header = {key: facts[key] for key in ("function", "provider", "url", "model")}
    for key, value in (header | {"tools": ", ".join(facts["tools"])}).items():
        if value:
            say(f"{key + ':':10}{value}")
    _say_model_call(facts, None)


def _say_model_call(facts: dict[str, Any], before: dict[str, Any] | None) -> None:
    """Only what is new since the turn `before`."""
    if not facts["whole"]:
        say("\nAn earlier turn's cassette is missing, so only the rest is shown.", fg="yellow")
    if facts["system"] and not (before and before["system"] == facts["system"]):
        _say_turn("system", [facts["system"]])
    messages = facts["messages"]
    if before and messages[: len(before["messages"])] == before["messages"]:
        messages = messages[len(before["messages"]) :]
        answered = [(each["text"], _tool_calls(each)) for each in before["answers"]]
        if messages and (messages[0]["text"], _tool_calls(messages[0])) in answered:
            messages = messages[1:]
    _say_messages(messages)
    if not facts["messages"] and facts["request"]:
        _say_turn("request", [_json(facts["request"])])
    _say_answers(facts)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _say_answers(facts: dict[str, Any]) -> None:
    for number, answer in enumerate(facts["answers"], 1):
        _say_messages(answer.get("after", []))
        title = "answer" if len(facts["answers"]) == 1 else f"answer {number}"
        lines = [answer["text"], *_tool_calls(answer), answer["body"]]
        notes = _notes(answer, facts["provider"] == SERVICE)
        _say_turn(f"{title} ({', '.join(notes)})", lines)


def _say_messages(messages: list[dict[str, Any]]) -> None:
    for message in messages:
        results = [f"result: {result}" for result in message["tool_results"]]
        _say_turn(message["role"], [*results, message["text"], *_tool_calls(message)])


def _say_tool_call(facts: dict[str, Any]) -> None:
    _say_turn("tool", [spelled_tool_call(facts["url"], facts["request"])])
    for answer in facts["answers"]:
        metadata, how = answer["metadata"], "raised" if "raised" in answer else "returned"
        title = f"{how} ({', '.join(notes)})" if (notes := _history(answer)) else how
        value = answer.get(how)
        _say_turn(title, [value if isinstance(value, str) and "\n" in value else spelled(value)])
        if inside := metadata.get("inside"):
            _say_turn("calls made inside", list(map(str, inside)))


def _notes(answer: dict[str, Any], is_service: bool) -> list[str]:
    notes = [
        answer["outcome"] != "success" and answer["outcome"],
        (is_service or answer["outcome"] != "success") and f"status {answer['status']}",
        answer["streamed"] and "streamed",
        not is_service and f"{answer['input_tokens']:,} tokens in, {answer['output_tokens']:,} out",
        answer["cost"] and money(answer["cost"]),
        *_history(answer),
    ]
    return [note for note in notes if note]


def _history(answer: dict[str, Any]) -> list[str]:
    metadata = answer["metadata"]
    facts = {
        "recorded": metadata.get("recorded_at"),
        "carried over from": metadata.get("carried_over"),
        "answered by": answer["carried_over"] and answer["answered_by"],
    }
    return [f"{words} {fact}" for words, fact in facts.items() if fact]


def _tool_calls(message: dict[str, Any]) -> list[str]:
    return [
        f"calls {call['name']}({json.dumps(call['arguments'], ensure_ascii=False)})"
        for call in message["tool_calls"]
    ]


def _say_turn(title: str, texts: list[str]) -> None:
    say()
    say(f"{title}:", bold=True)
    for text in filter(None, texts):
        say(indent(text.replace("\r\n", "\n"), "  "))
