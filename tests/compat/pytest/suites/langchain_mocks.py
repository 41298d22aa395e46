"""A user's tests of mock_langchain. test_frameworks.py runs them, with no key."""

import openai
import pydantic
import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI

from llmtape import TokenUsage
from tests.support.calls import ask


class Contact(pydantic.BaseModel):
    name: str


@pytest.fixture(params=["the mock's", "the app's"])
def model(request, mock_langchain):
    return (
        ChatOpenAI(model="gpt-4o-mini", api_key="x")
        if "app" in request.param
        else mock_langchain.model
    )


async def test_invoke_and_stream_sync_and_async(mock_langchain, model):
    mock_langchain.set_default_response("Hello world", stream_chunks=["Hel", "lo world"])
    assert model.invoke("a").content == (await model.ainvoke("b")).content == "Hello world"
    assert [c.content for c in model.stream("c") if c.content] == ["Hel", "lo world"]
    assert [c.content async for c in model.astream("d") if c.content] == ["Hel", "lo world"]
    passed = [(call["type"], call["messages"]) for call in mock_langchain.calls]
    assert passed == [("invoke", "a"), ("ainvoke", "b"), ("stream", "c"), ("astream", "d")]


def test_a_chain_and_a_batch(mock_langchain, model):
    mock_langchain.add_responses("Paris", "Oslo", "Oslo")
    chain = ChatPromptTemplate.from_template("Capital of {country}?") | model | StrOutputParser()
    assert chain.invoke({"country": "France"}) == "Paris"
    assert mock_langchain.last_call["messages"].to_string() == "Human: Capital of France?"
    assert chain.batch([{"country": "Norway"}] * 2) == ["Oslo", "Oslo"]


@pytest.mark.parametrize("method", ["json_schema", "function_calling", "json_mode"])
async def test_structured_output_from_json_text(mock_langchain, model, method):
    mock_langchain.set_default_response('{"name": "Ada"}')
    assert model.with_structured_output(Contact, method=method).invoke("?") == Contact(name="Ada")
    with_raw = await model.with_structured_output(Contact, method=method, include_raw=True).ainvoke(
        "?"
    )
    assert with_raw["parsed"] == Contact(name="Ada")


def test_tool_calls_usage_and_errors(mock_langchain, model):
    calls = [{"id": "call_1", "function": {"name": "Contact", "arguments": {"name": "Ada"}}}]
    mock_langchain.simulate_error("rate_limit", times=1)
    mock_langchain.add_response("", tool_calls=calls, token_usage=TokenUsage(7, 3))
    with pytest.raises(openai.RateLimitError):
        model.invoke("?")
    message = model.bind_tools([Contact]).invoke("?")
    assert [(c["name"], c["args"]) for c in message.tool_calls] == [("Contact", {"name": "Ada"})]
    assert message.usage_metadata["total_tokens"] == mock_langchain.total_tokens == 10


def test_a_direct_sdk_call_is_not_langchains(mock_langchain):
    with pytest.raises(RuntimeError, match="Add the mock_openai fixture"):
        ask(openai.OpenAI())


def test_beside_mock_openai_each_answers_its_own(mock_langchain, mock_openai, model):
    mock_langchain.add_response("chat model")
    mock_openai.add_response("direct")
    chain = model | RunnableLambda(lambda message: (message.content, ask(openai.OpenAI())))
    assert chain.invoke("?") == ("chat model", "direct")


def test_mock_openai_alone_answers_a_chat_model(mock_openai):
    mock_openai.add_response("Hi")
    assert ChatOpenAI(model="gpt-4o-mini", api_key="x").invoke("?").content == "Hi"
