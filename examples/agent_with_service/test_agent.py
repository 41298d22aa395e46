import pytest
from agent import answer

import llmtape

QUESTION = "Order A7 never came. I want my money back."


def posts(tape):
    """What the agent did to the order."""
    return [call.url.split("/")[-1] for call in tape.service_calls if call.method == "POST"]


def test_with_no_key_and_no_recording():
    script = [llmtape.tool_call("find_order", order="A7"), "It is on its way."]
    override = {"GET /orders/A7": {"id": "A7", "status": "shipped"}}
    with llmtape.tape(script=script, override=override) as tape:
        assert answer(QUESTION) == "It is on its way."
    assert "shipped" in tape.calls[1]["messages"][-1]["content"]


def test_refund(llm_recorder):
    answer(QUESTION)
    assert posts(llm_recorder) == ["refund"]


@pytest.mark.llm_record(also=["test_refund"], override={2: llmtape.error("rate_limit", retry=True)})
def test_a_rate_limit_does_not_stop_the_refund(llm_recorder):
    answer(QUESTION)
    assert [call.outcome for call in llm_recorder.calls[1:3]] == ["rate_limit", "success"]
    assert posts(llm_recorder) == ["refund"]


ESCALATE = llmtape.tool_call("escalate", order="A7", reason="angry")


@pytest.mark.llm_record(also=["test_refund"], override={2: ESCALATE})
def test_the_model_escalates_instead(llm_recorder):
    answer(QUESTION)
    assert posts(llm_recorder)[0] == "escalate"
    assert llm_recorder.service_calls[1].request == {"reason": "angry"}


@pytest.mark.llm_record(also=["test_refund"], override={"GET /orders/*": llmtape.error("server")})
def test_no_refund_while_the_service_is_down(llm_recorder):
    answer(QUESTION)
    assert "service is down" in llm_recorder.calls[1]["messages"][-1]["content"]
    assert "refund" not in posts(llm_recorder)
