"""One conversation interface over the four APIs, whole or streamed, sync or async.

A streamed turn goes through the SDK's own accumulator, and the history that is sent back is
made of the SDK's own objects.
"""

import json
from dataclasses import dataclass, field

import anthropic
import openai
from google.genai import errors, types

from tests.support.results import done, each, entered

CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
STATUS_ERRORS = (openai.APIStatusError, anthropic.APIStatusError, errors.APIError)


@dataclass
class Turn:
    text: str
    tool_calls: list  # of (id, name, arguments)
    finish: str
    raw: object = field(repr=False)


def status_of(error):
    return error.code if isinstance(error, errors.APIError) else error.status_code


class Conversation:
    def __init__(self, clients, streamed, is_async, **options):
        self.client = (clients.make_async if is_async else clients.make)(self.sdk, **options)
        self.streamed = streamed
        self.history, self.events = [], []

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    async def ask(self, text="Hi", **options):
        self.say(text)
        return await self.turn(**options)

    async def _get(self, resource, final, **arguments):
        if not self.streamed:
            return await done(resource.create(model=self.model, **arguments))
        async with entered(resource.stream(model=self.model, **arguments)) as stream:
            await self._collect(stream)
            return await done(final(stream))

    async def _collect(self, stream):
        """One by one, so that the events before a failure are kept."""
        async for event in each(stream):
            self.events.append(event)


class Chat(Conversation):
    sdk, model, endpoint = "openai", "gpt-4o-mini", "chat"

    def tools(self, *names, forced=False):
        functions = [{"name": name, "parameters": CITY, "strict": True} for name in names]
        tools = [{"type": "function", "function": function} for function in functions]
        return {"tools": tools, "tool_choice": "required" if forced else "auto"}

    async def turn(self, **options):
        raw = await self._get(
            self.client.chat.completions,
            lambda stream: stream.current_completion_snapshot,
            messages=self.history,
            **options,
        )
        message = raw.choices[0].message
        self.history.append(message)
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments))
            for call in message.tool_calls or []
        ]
        return Turn(message.content or "", calls, raw.choices[0].finish_reason, raw)

    def give(self, results):
        self.history += [
            {"role": "tool", "tool_call_id": id, "content": text} for id, _, text in results
        ]

    def pieces(self):
        return [
            event.delta for event in self.events if event.type == "content.delta" and event.delta
        ]


class Responses(Conversation):
    sdk, model, endpoint = "openai", "gpt-4o-mini", "responses"

    def tools(self, *names, forced=False):
        tools = [{"type": "function", "name": n, "parameters": CITY, "strict": True} for n in names]
        return {"tools": tools, "tool_choice": "required" if forced else "auto"}

    async def turn(self, **options):
        def final(stream):
            last = self.events[-1]
            return (
                last.response if last.type == "response.incomplete" else stream.get_final_response()
            )

        raw = await self._get(self.client.responses, final, input=self.history, **options)
        items = [item for item in raw.output if item.type == "function_call"]
        self.history += items
        calls = [(item.call_id, item.name, json.loads(item.arguments)) for item in items]
        finish = raw.incomplete_details.reason if raw.incomplete_details else raw.status
        return Turn(raw.output_text, calls, finish, raw)

    def give(self, results):
        kind = "function_call_output"
        self.history += [{"type": kind, "call_id": id, "output": text} for id, _, text in results]

    def pieces(self):
        return [event.delta for event in self.events if event.type == "response.output_text.delta"]


class Messages(Conversation):
    sdk, model, endpoint = "anthropic", "claude-haiku-4-5", "messages"

    def tools(self, *names, forced=False):
        tools = [{"name": name, "input_schema": CITY} for name in names]
        return {"tools": tools, "tool_choice": {"type": "any" if forced else "auto"}}

    async def turn(self, **options):
        raw = await self._get(
            self.client.messages,
            lambda stream: stream.get_final_message(),
            messages=self.history,
            max_tokens=99,
            **options,
        )
        self.history.append({"role": "assistant", "content": raw.content})
        text = "".join(block.text for block in raw.content if block.type == "text")
        calls = [(b.id, b.name, b.input) for b in raw.content if b.type == "tool_use"]
        return Turn(text, calls, raw.stop_reason, raw)

    def give(self, results):
        self.say(
            [{"type": "tool_result", "tool_use_id": id, "content": text} for id, _, text in results]
        )

    def pieces(self):
        return [event.text for event in self.events if event.type == "text"]


class Gemini(Conversation):
    """Through `chats`, which keeps the history itself."""

    sdk, model, endpoint = "gemini", "gemini-2.5-flash", "generate_content"

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.chat = self.client.chats.create(model=self.model)

    def say(self, text):
        self.next = text

    def tools(self, *names, forced=False):
        declarations = [{"name": name, "parameters_json_schema": CITY} for name in names]
        calling = {"function_calling_config": {"mode": "ANY" if forced else "AUTO"}}
        return {
            "config": {"tools": [{"function_declarations": declarations}], "tool_config": calling}
        }

    async def turn(self, **options):
        self.events = []
        if self.streamed:
            await self._collect(self.chat.send_message_stream(self.next, **options))
        else:
            self.events.append(await done(self.chat.send_message(self.next, **options)))
        calls = [
            (c.id, c.name, c.args) for event in self.events for c in event.function_calls or []
        ]
        last = self.events[-1]
        return Turn("".join(self.pieces()), calls, last.candidates[0].finish_reason.name, last)

    def give(self, results):
        self.say(
            [
                types.Part(function_response={"id": id, "name": name, "response": {"result": text}})
                for id, name, text in results
            ]
        )

    def pieces(self):
        parts = [part for event in self.events for part in event.candidates[0].content.parts or []]
        return [part.text for part in parts if part.text and not part.thought]
