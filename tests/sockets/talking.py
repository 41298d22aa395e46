"""A small voice app on the package websockets, sync or async."""

import asyncio
import base64
import contextlib
import inspect
import json

import websockets.asyncio.client
import websockets.sync.client

from tests.support.provider import KEY
from tests.support.results import done, entered

LIMIT = 20  # seconds, so that a hang fails the test


class Talker:
    def __init__(self, url, kind):
        self.url, self.key, self._kind = url, KEY, kind

    @contextlib.asynccontextmanager
    async def open(self, url=None):
        connect = getattr(websockets, "sync" if self._kind == "sync" else "asyncio").client.connect
        headers = {"Authorization": f"Bearer {self.key}"}
        async with entered(connect(url or self.url, additional_headers=headers)) as socket:
            yield Voice(socket)

    async def __call__(self, *questions, instructions="Be brief."):
        """What it says to each question."""
        async with self.open() as voice:
            await voice.configure(instructions=instructions)
            return [await voice.ask(question) for question in questions]


class Voice:
    def __init__(self, socket):
        self.socket, self.audio = socket, b""

    async def send(self, type, **fields):
        await done(self.socket.send(json.dumps({"type": type, **fields})))

    async def recv(self, limit=LIMIT):
        if inspect.iscoroutinefunction(self.socket.close):
            return await asyncio.wait_for(self.socket.recv(), limit)
        return self.socket.recv(limit)

    async def until(self, *kinds):
        events = []
        while not events or events[-1]["type"] not in kinds:
            events.append(json.loads(await self.recv()))
        return events

    async def configure(self, **session):
        await self.send("session.update", session=session)
        await self.until("session.updated")

    async def say(self, text):
        message = {"type": "message", "role": "user"}
        content = [{"type": "input_text", "text": text}]
        await self.send("conversation.item.create", item=message | {"content": content})

    async def speak(self, audio, chunk=960):
        for start in range(0, len(audio), chunk):
            encoded = base64.b64encode(audio[start : start + chunk]).decode()
            await self.send("input_audio_buffer.append", audio=encoded)

    async def ask(self, text):
        await self.say(text)
        return await self.respond()

    async def respond(self):
        await self.send("response.create")
        return await self.listen()

    async def listen(self):
        events = await self.until("response.done", "error")
        if events[-1]["type"] == "error":
            return events[-1]["error"]["code"]
        for item in events[-1]["response"]["output"]:
            if item["type"] == "function_call":
                result = {"type": "function_call_output", "call_id": item["call_id"]}
                await self.send("conversation.item.create", item=result | {"output": "rain"})
                return await self.respond()
        sounds = (e["delta"] for e in events if e["type"] == "response.output_audio.delta")
        self.audio += b"".join(map(base64.b64decode, sounds))
        return "".join(e["delta"] for e in events if e["type"].endswith("transcript.delta"))
