"""Tools such as inline-snapshot write a class's `__module__` into the user's files."""

import dataclasses
import inspect
import pickle
import typing

import pytest

import llmtape
from llmtape import TokenUsage, ToolCall
from llmtape._errors import RefusedError
from tests.support.calls import ask

CLASSES = [name for name in llmtape.__all__ if name[0].isupper()]


def test_every_public_class_names_llmtape_when_its_own_module_is_imported_first(project):
    source = """
        from llmtape._api.recorder import LLMRecorder
        from llmtape._api.tape import Tape
        from llmtape._errors import ScriptError
        from llmtape._tape.call_log import CallLog
        from llmtape._providers.call import Call
        from llmtape._providers.transcript import ToolCall
        from llmtape._providers.usage import TokenUsage

        classes = LLMRecorder, Tape, ScriptError, CallLog, Call, ToolCall, TokenUsage
        print(*{each.__module__ for each in classes})
    """
    assert project.run(source).stdout.split() == ["llmtape"]


@pytest.mark.parametrize("name", CLASSES)
def test_a_public_class_is_pickled_by_its_public_name(name):
    pickled = pickle.dumps(getattr(llmtape, name), 0)
    assert pickled.startswith(f"cllmtape\n{name}\n".encode())
    assert pickle.loads(pickled) is getattr(llmtape, name)


@pytest.mark.parametrize("name", CLASSES)
def test_inspect_never_shows_other_lines_as_a_classs_source(name):
    with pytest.raises(OSError):
        inspect.getsource(getattr(llmtape, name))


def test_a_logged_call_and_a_private_error_survive_pickling(clients):
    with llmtape.tape(script=[llmtape.tool_call("weather", city="Oslo")]) as t:
        ask(clients.openai())
    parts = t.last_call.tool_calls, t.usage
    call, error = pickle.loads(pickle.dumps([t.last_call, RefusedError("No.")]))
    assert (
        (call.tool_calls, call.usage) == parts == ([ToolCall("weather", {"city": "Oslo"})], t.usage)
    )
    assert type(error) is RefusedError


def test_fields_hints_and_methods_can_be_inspected():
    call = dataclasses.replace(ToolCall("a", {}), id="1")
    assert dataclasses.asdict(call) == {"name": "a", "arguments": {}, "id": "1"}
    assert typing.get_type_hints(ToolCall)["id"] == str | None
    assert typing.get_type_hints(TokenUsage.__add__)["other"] is TokenUsage
    assert "def __add__" in inspect.getsource(TokenUsage.__add__)
