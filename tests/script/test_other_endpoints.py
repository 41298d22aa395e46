import math

import openai
import pytest
from openai.resources.responses import Responses

import llmtape
from llmtape import ScriptError, TapeUnsupportedError, error, reply
from tests.support.calls import ask

MESSAGES = [{"role": "user", "content": "x" * 40}]


def embed(client, texts, model="text-embedding-3-small", **options):
    return [d.embedding for d in client.embeddings.create(model=model, input=texts, **options).data]


def test_vectors_are_unit_length_and_depend_only_on_the_input(clients):
    client = clients.openai()
    with llmtape.tape(script=[]):
        a, b = embed(client, ["a", "b"])
        assert embed(client, "b") == embed(client, "b", encoding_format="float") == [b]
        assert len(embed(client, [[1, 2], [3]])) == 2
        assert len(embed(client, [1, 2, 3])) == 1
        assert len(embed(client, "a", "text-embedding-3-large")[0]) == 3072
        [small] = embed(client, "a", dimensions=2)
    assert a != b
    assert (len(a), math.hypot(*a)) == (1536, pytest.approx(1))
    assert small == pytest.approx([0.845744, -0.533589], abs=1e-6)


def test_gemini_embeds_in_the_dimensions_asked_for(clients):
    with llmtape.tape(script=[]):
        answer = clients.gemini().models.embed_content(
            model="gemini-embedding-001", contents=["a", "b"], config={"output_dimensionality": 8}
        )
        expected = embed(clients.openai(), ["a", "b"], dimensions=8)
    assert [embedding.values for embedding in answer.embeddings] == expected


def test_embeddings_and_counts_use_up_no_text_function_or_later_error(clients):
    client = clients.openai()
    with llmtape.tape(script=[lambda call: call["messages"][0]["content"], error("server")]):
        embed(client, "a")
        counted = clients.anthropic().messages.count_tokens(model="m", messages=MESSAGES)
        total = clients.gemini().models.count_tokens(model="m", contents="x" * 80)
        assert (counted.input_tokens, total.total_tokens, ask(client, "Echo")) == (10, 20, "Echo")
        with pytest.raises(openai.InternalServerError):
            embed(client, "a")


@pytest.mark.skipif(not hasattr(Responses, "input_tokens"), reason="this SDK can't count tokens")
def test_openai_counts_tokens(clients):
    with llmtape.tape(script=[]):
        counted = clients.openai().responses.input_tokens.count(model="m", input="x" * 40)
    assert counted.input_tokens == 10


def test_given_embeddings_wait_for_an_embedding_call(clients):
    client = clients.openai()
    with llmtape.tape(script=[reply(embedding=[0.5, 1]), "Text.", reply(embedding=[[1], [2]])]):
        assert ask(client) == "Text."
        assert embed(client, ["a", "b"]) == [[0.5, 1], [0.5, 1]]
        assert embed(client, ["a", "b"]) == [[1], [2]]


def test_a_function_aimed_at_the_embedding_model_makes_the_vectors(clients):
    def lengths(call):
        return reply(embedding=[[len(text)] for text in call["input"]])

    with llmtape.tape(script=[reply(lengths, when={"model": "*embedding*"})]):
        assert embed(clients.openai(), ["a", "abc"]) == [[1], [3]]


def test_the_wrong_number_of_embeddings_is_refused(clients):
    script = [reply(embedding=[[1], [2]])]
    with pytest.raises(ScriptError, match="2 embeddings for 3 inputs"), llmtape.tape(script=script):
        embed(clients.openai(), ["a", "b", "c"])


def test_any_other_endpoint_is_refused(clients, provider):
    with (
        pytest.raises(TapeUnsupportedError, match="/v1/images/generations"),
        llmtape.tape(script=["a"]),
    ):
        clients.openai().images.generate(model="gpt-image-1", prompt="A cat")
    assert not provider.requests
