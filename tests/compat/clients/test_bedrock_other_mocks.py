"""What moto and vcrpy answer for Bedrock stays theirs inside a replaying tape."""

import json

import boto3
import moto
import vcr

import llmtape
from tests.support import bedrock
from tests.support.aws import aws, said  # noqa: F401

# ruff: noqa: F811


def test_moto_keeps_answering(provider, monkeypatch):
    """moto knows a service by its host, so the fake provider is the proxy for what it lets by."""
    monkeypatch.setenv("HTTPS_PROXY", provider.url)
    with llmtape.tape("app", mode="replay") as tape, moto.mock_aws():
        client = boto3.Session().client("bedrock-runtime", "us-east-1")
        answer = client.invoke_model(modelId=bedrock.MODEL, body="{}")
        assert json.load(answer["body"]) == {}
    assert (tape.calls, provider.requests) == ([], [])


async def test_vcrpy_keeps_recording_and_replaying(aws, provider, tmp_path):
    provider.queue(bedrock.converse("Yes."))
    for mode in ("all", "none"):
        with vcr.use_cassette(str(tmp_path / "vcr.yml"), record_mode=mode):
            async with llmtape.tape("app", mode="replay") as tape:
                assert await said(await aws.client()) == "Yes."
        assert tape.calls == []
        provider.stop()
    assert bedrock.is_signed(provider.requests[0])
