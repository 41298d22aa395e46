"""Requests that match alike but are not the same, and would get each other's answers.

A loopback port, a secret, a tool's object and the moment of a GET don't count in a match. While
recording, llmtape sees when one of them matters, and stops.
"""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from llmtape._cassette import answers, cassette_file
from llmtape._cassette.folder.editing import CassetteUpdate, editing
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.side_files import named_by, path_of
from llmtape._errors import CassetteError, ConfigError
from llmtape._exchange.lookup import Lookup
from llmtape._http.messages import Answer
from llmtape._http.rewrite import parse_container
from llmtape._request.masks import BUILT_IN
from llmtape._request.normalize import local_port, normalize
from llmtape._request.redact import REDACTED, has_gap, has_marker
from llmtape._request.request import spelled
from llmtape._request.rules import spell_path
from llmtape._request.sdk_fields import SAID
from llmtape._run.run import Run, current_run
from llmtape._run.shell_hints import running_test
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import SessionCassettes
from llmtape._util import cache_folder
from llmtape._util.log import shown

_PORT = "port"
_UUID_AS_HEX = r"\b[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}\b"
_UNIX_TIME = re.compile(r"\b(\d{10})(?:\d{3}){0,3}(?:\.\d+)?\b")
_ONE_TAPE = "Put one tape around the calls, or give each a tape with a name of its own."


class _Mixup(Exception):
    def __init__(self, cassette: Path, problem: str) -> None:
        self.cassette, self.problem = cassette, problem


@contextmanager
def stopping(session: Session) -> Iterator[None]:
    """Around the checks below, and outside the folder's lock."""
    try:
        yield
    except _Mixup as mixup:
        _take_back_this_runs_answers(mixup.cassette, current_run())
        error = ConfigError(
            f"Recording of {shown(mixup.cassette)} was stopped. {mixup.problem}\nA function with "
            "@llmtape.tape has one tape for all callers. To give each its own, tape them instead."
        )
        session.stop_live_calls(error)
        raise error from None


def check_request(lookup: Lookup) -> None:
    """Before it is answered or sent, in a mode that records."""
    run = lookup.cassettes.run
    if run.is_marked("mixed up", lookup.path):
        raise _Mixup(lookup.path, "An earlier error of this run says why.")
    check_polls(lookup.cassettes)
    if run.is_marked("recorded", lookup.path, 0):
        check_port_and_secrets(lookup)


def check_has_credentials(lookup: Lookup) -> None:
    """Before a service call is recorded. Its answer would be that for a wrong credential."""
    sent = lookup.sent
    has_marker = sent.kind.is_plain_http and has_gap(sent.headers, sent.url.encode() + sent.content)
    if has_marker and lookup.cassettes.run.is_marked("replayed a gap"):
        raise CassetteError(
            f"{lookup.key.request.url} was not sent: it has {REDACTED} in place of a token or a "
            "cookie, since the answer that gave it was replayed. Record this tape in the mode "
            "`record`, which signs in again."
        )


def check_port_and_secrets(lookup: Lookup) -> None:
    """For a call whose answer this run records, against the test's first such call."""
    if lookup.sent.kind.is_plain_http:  # It is sent again, which shows whether they matter.
        return
    ours = _what_does_not_count(lookup)
    first = json.loads(lookup.cassettes.run.first(json.dumps(ours), _test(), lookup.path))
    place = next((place for place in first | ours if first.get(place) != ours.get(place)), None)
    if place == _PORT:
        raise _Mixup(
            lookup.path,
            f"One request went to two local ports, {first[_PORT]} and {ours[_PORT]}, which count "
            'as one server. If they are two, give the tape match=["port"], or give each a tape of '
            'its own. If not, give it ignore=["port"].',
        )
    if place and lookup.sent.is_tool:
        raise _Mixup(
            lookup.path,
            f"Two calls of the tool differ only in a secret in {place}, so replay could mix up "
            "their results. Give each a tape of its own, or list it in the tool's `ignore`.",
        )
    if place:
        raise _Mixup(
            lookup.path,
            f"Two requests differ only in a secret in {place}. No secret is stored, so replay "
            "could mix up their answers. Give each a tape of its own. If the secret doesn't "
            "matter to the answer, name it in `redact`, `mask` or `ignore`.",
        )


def settle_repeat(lookup: Lookup, saved: Answer, new: Answer, is_other: bool) -> bool:
    """Whether a call that this run has saved, and made again, takes the saved answer's place.

    `is_other` says that it was made on another object, or with another credential or port.
    """
    cassettes, path = lookup.cassettes, lookup.path
    is_same = _comparable(saved) == _comparable(new)
    if not is_other and not (
        new.left or cassettes.has_several_requests or cassettes.run.is_marked("no poll", path)
    ):
        cassettes.polls[path] = cassettes.polls.get(path) or not is_same
        return True
    if is_same:
        return False
    if not is_other:
        raise _differing_get(path)
    raise differing_result(lookup)


def differing_result(lookup: Lookup) -> Exception:
    path = lookup.path
    if lookup.sent.kind.is_plain_http:
        return _Mixup(
            path,
            "The service gave another answer to the same request, with another credential or on "
            "another local port, so replay would give one the other's. Give each a tape of its "
            'own, or tell the ports apart with match=["port"]. If it doesn\'t matter, say so, as '
            'in ignore=["port", "header.authorization"].',
        )
    return _Mixup(
        path,
        "The tool gave another result for the same arguments, on another object, closure or "
        "context, so replay would give one the other's. Pass what differs as an argument, or give "
        "each a tape of its own. If it doesn't matter, list the context's name or `self`, as in "
        '@llmtape.tool(ignore=["self"]).',
    )


def differing_connection(path: Path, at_once: bool = False) -> Exception:
    problem = "Two connections open alike and then differ, so replay can't tell them apart. "
    advice = "Give each a tape with a name of its own, or connect one after the other."
    return _Mixup(path, problem + (advice if at_once else _ONE_TAPE))


def check_polls(cassettes: SessionCassettes) -> None:
    """A GET is a plain poll only as long as its entry into the tape makes no other call."""
    while cassettes.polls and cassettes.has_several_requests:
        path, has_replaced = cassettes.polls.popitem()
        cassettes.run.mark("no poll", path)
        if has_replaced:
            raise _differing_get(path)


def _differing_get(path: Path) -> _Mixup:
    problem = "This GET got another answer than in an earlier entry into the tape, and replay "
    return _Mixup(path, f"{problem}would give both the same. {_ONE_TAPE}")


def _test() -> object:
    """Outside pytest it is this process, with its workers."""
    workers = sys.modules.get("multiprocessing")
    parent = workers.parent_process() if workers else None
    return running_test() or (parent.pid if parent else os.getpid())


def _what_does_not_count(lookup: Lookup) -> dict[str, object]:
    """By its place. What the user masks, ignores or redacts is left out."""
    key, settings, found = lookup.key, lookup.cassettes.settings, dict[str, object]()
    if {"host", _PORT}.isdisjoint(settings.ignore) and not lookup.sent.is_tool:
        found[_PORT] = local_port(lookup.sent.url)
    if has_marker(spelled(key.request)):
        from llmtape._compare import diff  # slow to import

        with_secrets, _ = normalize(lookup.sent, lookup.redactor.named_only())
        for each in diff.compare(key.after_rules.body, key.rules.apply(with_secrets)[1].body, ()):
            if each.path and SAID.fullmatch(str(each.path[0])):
                found[spell_path(each.path)] = _digest(lookup.cassettes.run, each.new)
    return found


def _digest(run: Run, secret: object) -> str:
    """Too short to test a guess with, since it goes to the run's folder."""
    return sha256(f"{run.name}{secret!r}".encode()).hexdigest()[:5]


def _comparable(answer: Answer) -> tuple[int, str]:
    def unless_now(number: re.Match[str]) -> str:
        return "" if abs(int(number[1]) - time.time()) < 24 * 3600 else number[0]

    # Saving respells JSON.
    value = parse_container(answer.content)
    text = answer.content.decode(errors="surrogateescape") if value is None else json.dumps(value)
    # Another day is no other reading of the clock.
    text = re.sub(BUILT_IN["datetime"], lambda m: "".join(re.findall(BUILT_IN["date"], m[0])), text)
    for pattern in BUILT_IN["uuid"], _UUID_AS_HEX:
        text = re.sub(pattern, "", text)
    return answer.status, _UNIX_TIME.sub(unless_now, text)


def keep_replaced(lookup: Lookup, slot: int, draft: CassetteUpdate) -> None:
    """An earlier run's answer, for a stop to put back. Its audio would fill the memory."""
    assert draft.base
    answer = lookup.redactor.answer(draft.decode(slot, with_audio=False))
    (entry, files), run = answers.rewritten(draft.entries[slot], answer), lookup.cassettes.run
    cache_folder.make_folder(run.folder)
    with cache_folder.writing():
        for name in named_by(entry):
            if name in files:
                run.marker("replaced", name).write_bytes(files[name])
            elif (audio := path_of(draft.base.cassette.path, name)).is_symlink():
                return  # No link is ever followed.
            else:
                shutil.copyfile(audio, run.marker("replaced", name))
    run.first(json.dumps(entry), "replaced", lookup.path, slot)


def _take_back_this_runs_answers(path: Path, run: Run) -> None:
    """Or the next run would be given them, with no error."""
    with editing(TapeFiles.of(path)) as editor:
        cassette = None if run.is_marked("mixed up", path) else cassette_file.read(path)
        run.mark("mixed up", path)
        if cassette is None:
            return
        kept, side_files = [], dict[str, bytes]()
        for slot, entry in enumerate(cassette.responses):
            if run.is_marked("recorded", path, slot):
                if not (earlier := run.first("", "replaced", path, slot)):
                    break  # A later answer must not move up into its place.
                names = named_by(entry := json.loads(earlier))
                side_files |= {name: run.marker("replaced", name).read_bytes() for name in names}
            kept.append(entry)
        editor.write(replace(cassette, responses=kept), side_files) if kept else editor.remove(path)
