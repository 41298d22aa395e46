"""Made-up answers in xAI's messages, and an app that asks for them."""

import contextlib

import xai_sdk
from xai_sdk.chat import system, tool, user
from xai_sdk.proto import chat_pb2

from tests.support.results import done, each

KEY = "a-made-up-key-0123456789"
USAGE = {"prompt_tokens": 10, "completion_tokens": 4, "reasoning_tokens": 6, "total_tokens": 20}
WEATHER = tool("weather", "The weather.", {"type": "object", "properties": {"city": {}}})


def call_of(name, arguments, kind="CLIENT_SIDE"):
    function = {"name": name, "arguments": arguments}
    return {"id": "call_9", "type": f"TOOL_CALL_TYPE_{kind}_TOOL", "function": function}


def whole(text="", calls=(), reason="REASON_STOP", **usage):
    message = {"role": "ROLE_ASSISTANT", "content": text, "tool_calls": calls}
    outputs = [{"message": message, "finish_reason": reason}]
    return chat_pb2.GetChatCompletionResponse(model="grok-3", outputs=outputs, usage=USAGE | usage)


def piece(text="", reason=None, index=0, **delta):
    delta = {"role": "ROLE_ASSISTANT", "content": text} | delta
    outputs = [{"delta": delta, "finish_reason": reason, "index": index}]
    usage = USAGE if reason else None
    return chat_pb2.GetChatCompletionChunk(model="grok-3", outputs=outputs, usage=usage)


def stream(*texts):
    return [*map(piece, texts), piece(reason="REASON_STOP")]


class Grok:
    def __init__(self, address, is_async=False, key=KEY, **options):
        self.kind = xai_sdk.AsyncClient if is_async else xai_sdk.Client
        self.options = {"api_key": key, "api_host": address, "management_api_host": address}
        self.options |= {"channel_options": [("grpc.enable_retries", 0)], "timeout": 10} | options

    @contextlib.asynccontextmanager
    async def client(self):
        client = self.kind(**self.options)
        try:
            yield client
        finally:
            await done(client.close())

    async def ask(self, question="Weather?", streamed=False, rules="Be brief.", **options):
        """The texts that arrived, and then the error if there was one."""
        seen = []
        async with self.client() as client:
            chat = client.chat.create("grok-3", messages=[system(rules), user(question)], **options)
            try:
                if not streamed:
                    return [(await done(chat.sample())).content]
                async for _, chunk in each(chat.stream()):
                    seen += filter(None, [chunk.content])
            except xai_sdk.client.grpc.RpcError as error:
                seen.append((error.code().name, error.details()))
        return seen
