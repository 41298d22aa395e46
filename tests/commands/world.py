"""A git repository, an agent, and a model whose answers a test chooses."""

import itertools
import json
import subprocess

import pytest

import llmtape
from tests.cli.conftest import cli  # noqa: F401
from tests.commands.page import Node
from tests.support import answers, wire

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("refund", "escalate")]
NUMBERS = itertools.count(1)


def use(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"type": "function", "function": function}]}


def response(turn, stream=False):
    """With new ids and times. A turn is text, a response, or the fields of a message."""
    if isinstance(turn, wire.Response):
        return turn
    number, fields = next(NUMBERS), {"content": turn} if isinstance(turn, str) else dict(turn)
    envelope = {"id": f"chatcmpl-{number}", "created": number, "model": "gpt-4o-mini"}
    if stream:
        size = number % 5 + 1
        chunks = [
            answers.chat_chunk(content=turn[at : at + size]) for at in range(0, len(turn), size)
        ]
        events = [*chunks, answers.chat_chunk("stop")]
        return wire.stream(*(event | envelope for event in events), answers.DONE)
    finish = fields.pop("finish", None)
    if calls := fields.get("tool_calls"):
        fields["tool_calls"] = [{"id": f"call_{number}_{n}", **c} for n, c in enumerate(calls)]
    body = answers.chat(fields.pop("content", None), **fields) | envelope
    body["choices"][0]["finish_reason"] = finish or body["choices"][0]["finish_reason"]
    return wire.whole(body)


class World:
    def __init__(self, folder, provider, client, set_mode, cli):  # noqa: F811
        self.folder, self.provider, self.client = folder, provider, client
        self.set_mode, self.cli = set_mode, cli
        self.git("init")

    def git(self, *words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.test"
        command = ["git", *identity, *words]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Cassettes")

    def record(self, plans, tape="support", model="gpt-4o-mini", system="Be brief.", **options):
        """`plans` has the model's turns for each question. Returns the cassettes that it used."""
        self.set_mode("record")
        settings = options.pop("settings", {})
        with llmtape.tape(tape, **options):
            for question, turns in plans.items():
                stream = settings.get("stream", False)
                self.provider.queue(*(response(turn, stream) for turn in turns))
                self._talk(question, model=model, system=system, **settings)
        self.set_mode(None)

    def change(self, plans, **options):
        """`plans` has the turns before and after for each question. `options` are for after."""
        self.record({question: old for question, (old, _) in plans.items()})
        self.commit()
        self.record({question: new for question, (_, new) in plans.items()}, **options)

    def page(self):
        self.review("--html", self.folder / "page.html")
        return Node.parse((self.folder / "page.html").read_text("utf-8"))

    def _talk(self, question, system, **settings):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        while True:
            try:
                answer = self.client.chat.completions.create(
                    messages=messages, tools=TOOLS, **settings
                )
            except Exception as error:
                assert error.status_code == 400
                return
            if settings.get("stream"):
                list(answer)
                return
            message = answer.choices[0].message
            if not message.tool_calls:
                return
            messages.append(message)
            for call in message.tool_calls:
                messages.append({"role": "tool", "tool_call_id": call.id, "content": "Done."})

    def prune(self):
        """Deletes what the last run did not use."""
        from llmtape._commands.prune import remove
        from llmtape._run.journal import last_run_folder
        from llmtape._run.summary import Summary

        folder = self.folder / "cassettes"
        remove(set(folder.rglob("*.yaml")) - Summary(last_run_folder(folder)).used)

    def review(self, *words, code=0):
        return self.cli("review", *words, code=code)

    def found(self, *words):
        """The label, the turn and the kinds or the status of each call that is not the same."""
        calls = self.review("--json", *words).json["calls"]
        return sorted(
            (c["label"], c["turn"], "+".join(each["kind"] for each in c["changes"]) or c["status"])
            for c in calls
            if c["status"] != "same"
        )


@pytest.fixture
def world(tmp_path, provider, clients, set_mode, cli):  # noqa: F811
    return World(tmp_path, provider, clients.openai(max_retries=0), set_mode, cli)


REFUND = use("refund", order="A7", amount=20)
# For each question, the turns before and after.
PLANTED = {
    "tool": ([REFUND, "Done."], [use("escalate", order="A7"), "Done."]),
    "argument": ([REFUND, "Done."], [use("refund", order="A7", amount=25), "Done."]),
    "field": (['{"label": "negative", "n": 1}'], ['{"n": 1, "label": "neutral"}']),
    "refusal": (["Sure."], [{"refusal": "I can't help with that."}]),
    "cut-off": (["One two three."], [{"content": "One two", "finish": "length"}]),
    "error": (["Fine."], [wire.failure(400, "maximum context length is 8")]),
    "more": ([REFUND, "Done."], [REFUND, REFUND, "Done."]),
    "fewer": ([REFUND, REFUND, "Done."], [REFUND, "Done."]),
    "wording": (["It will rain in Oslo today."], ["It may rain in Oslo today."]),
}
UNCHANGED = {f"Where is order {n}?": [use("refund", order=n), f"At stop {n}."] for n in range(21)}


def change_everything(world):
    """30 conversations get another model and a longer system prompt."""
    world.record(UNCHANGED | {question: old for question, (old, _) in PLANTED.items()})
    world.commit()
    plans = UNCHANGED | {question: new for question, (_, new) in PLANTED.items()}
    world.record(plans, model="gpt-4.1-mini", system="Be brief and kind.")
