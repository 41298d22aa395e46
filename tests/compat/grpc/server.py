"""A gRPC server on loopback, which gives the queued answers to any method."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc


class Fail(NamedTuple):
    code: str
    details: str = "It failed."
    trailers: tuple = ()


class Got(NamedTuple):
    method: str
    messages: list
    metadata: dict


class Server(grpc.GenericRpcHandler):
    def __init__(self):
        self.answers, self.got = deque(), []
        self._pool = ThreadPoolExecutor(4)
        self._server = grpc.server(self._pool, [self])
        self.address = f"localhost:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def queue(self, *answers):
        """An answer is a message, a `Fail`, or a list of those. A function in it is called."""
        self.answers.extend(each if type(each) is list else [each] for each in answers)

    def stop(self):
        self._server.stop(None).wait()
        self._pool.shutdown()

    def service(self, call):
        def answer(requests, context):
            self.got.append(Got(call.method, list(requests), dict(call.invocation_metadata)))
            context.send_initial_metadata([("x-request-id", "req-7")] * (self._is_answered()))
            for step in self.answers.popleft():
                if isinstance(step, Fail):
                    context.set_trailing_metadata(step.trailers)
                    context.abort(grpc.StatusCode[step.code], step.details)
                elif callable(step):
                    step()
                else:
                    yield as_bytes(step)

        return grpc.stream_stream_rpc_method_handler(answer)

    def _is_answered(self):
        return not (self.answers[0] and isinstance(self.answers[0][0], Fail))


def as_bytes(message):
    if isinstance(message, bytes):
        return message
    is_wrapped = hasattr(type(message), "serialize")
    return type(message).serialize(message) if is_wrapped else message.SerializeToString()
