"""A tape's cassettes in the order in which they were used, as far as they tell it."""

from llmtape._cassette import continued
from llmtape._cassette.folder.view import CassetteView
from llmtape._compare.renames import own_name
from llmtape._compare.split_request import turns_in
from llmtape._providers.lenient_json import as_dict, dig, loads

Conversation = list[CassetteView]


def conversations(cassettes: list[CassetteView]) -> list[Conversation]:
    """The oldest first. Each has its turns, and between them the calls of tools and services."""
    in_time = sorted(cassettes, key=_recorded_at)
    models = [stored for stored in in_time if not stored.kind.is_apps_own]
    talks: list[Conversation] = []
    ends: dict[object, Conversation] = {}  # by the path of its last turn
    for stored in sorted(models, key=lambda each: turns_in(each.request)):
        extended = (t for t in ends.values() if continued.extends(stored.request, t[-1].request))
        talk = ends.get(stored.continues) or next(extended, [])
        if talk:
            del ends[talk[-1].path]
        else:
            talks.append(talk)
        talk.append(stored)
        ends[stored.path] = talk

    others = [stored for stored in in_time if stored.kind.is_apps_own]
    placed = [_with_calls(talk, others) for talk in talks]
    # A conversation may share a call with another. What none shows to be its own stands alone.
    alone = set(others).difference(stored for talk in placed for stored in talk)
    placed = [[stored] for stored in others if stored in alone] + placed
    return sorted(placed, key=lambda talk: _recorded_at(talk[0]))


def _with_calls(talk: Conversation, others: list[CassetteView]) -> Conversation:
    """A tool's call follows the answer that asks for it. A service's precedes its first quote."""
    ordered: Conversation = []
    for turn in talk:
        told = "\n".join(message.full_text for message in turn.call().transcript.messages)
        ordered += [each for each in others if each not in ordered and _is_quoted(each, told)]
        ordered.append(turn)
        for asked in (asked for call in turn.calls() for asked in call.output.tool_calls):
            ordered += [each for each in others if _is_call_of(each, asked.name, asked.arguments)]
    return ordered


def _is_call_of(stored: CassetteView, name: str, arguments: object) -> bool:
    request, asked = stored.request, as_dict(arguments)
    given = as_dict(dig(request.body, "arguments"))  # with defaults, and without what is ignored
    is_named = request.is_tool and own_name(request) == name
    return is_named and all(given[key] == asked[key] for key in given.keys() & asked.keys())


def _is_quoted(stored: CassetteView, told: str) -> bool:
    """Whether the model was told all the texts of a service's answer."""
    if not stored.kind.is_plain_http:
        return False
    answers = (call.answer.content for call in stored.calls() if call.answer)
    texts = (_texts(loads(content) or content.decode(errors="replace")) for content in answers)
    return any(each and all(text in told for text in each) for each in texts)


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts(item)]
    return [value] if isinstance(value, str) and value else []


def _recorded_at(stored: CassetteView) -> str:
    return min(
        (str(dig(e, "metadata", "recorded_at")) for e in stored.cassette.responses), default=""
    )
