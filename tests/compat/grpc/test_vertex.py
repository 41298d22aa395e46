from functools import partial

import google.auth
import grpc
import pytest
import vertexai
from google.api_core import exceptions
from google.cloud import aiplatform_v1 as v1
from google.cloud.aiplatform import initializer
from google.oauth2.credentials import Credentials
from google.rpc import error_details_pb2, status_pb2
from vertexai.generative_models import GenerationConfig, GenerativeModel
from vertexai.language_models import TextEmbeddingModel

import llmtape
from tests.compat.grpc.server import Fail
from tests.support.results import done, each

TOKEN = "a-made-up-token-0123456789"
MODEL = "gemini-2.5-flash"
pytestmark = pytest.mark.filterwarnings("ignore:This feature is deprecated")


def without_tls(call_credentials):
    return grpc.composite_channel_credentials(grpc.local_channel_credentials(), call_credentials)


@pytest.fixture(autouse=True)
def look_ups(monkeypatch):
    """Google's clients do without TLS, and find made-up credentials. Lists each search for them."""
    look_ups = []

    def find(*_, **__):
        look_ups.append("credentials")
        return Credentials(TOKEN), "found-project"

    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(google.auth._default, "_get_explicit_environ_credentials", find)
    monkeypatch.setattr(grpc, "compute_engine_channel_credentials", without_tls)
    monkeypatch.setattr(initializer.resource_manager_utils, "resourcemanager", None)
    yield look_ups
    initializer.global_config.__init__()


@pytest.fixture
def ask(server, is_async):
    async def ask(streamed=False, project="our-project", location="us-central1", **options):
        initializer.global_config.__init__()
        address = server.address
        vertexai.init(
            project=project, location=location, api_endpoint=address, api_transport="grpc"
        )
        model = GenerativeModel(MODEL)
        generate = model.generate_content_async if is_async else model.generate_content
        answer = await done(generate("Weather?", stream=streamed, **options))
        return "".join([chunk.text async for chunk in each(answer if streamed else [answer])])

    return ask


@pytest.fixture
def client(server, is_async):
    kind = v1.PredictionServiceAsyncClient if is_async else v1.PredictionServiceClient
    return lambda: kind(client_options={"api_endpoint": server.address})


def said(text, reason="STOP"):
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finish_reason": reason}
    usage = {"prompt_token_count": 1000, "candidates_token_count": 100, "total_token_count": 1100}
    return v1.GenerateContentResponse(
        candidates=[candidate], usage_metadata=usage, model_version=MODEL
    )


def answer(streamed):
    return [said("It ", None), said("rains.")] if streamed else said("It rains.")


async def test_a_generation_replays_and_is_logged(ask, streamed, round_trip):
    text, [call] = await round_trip(partial(ask, streamed), answer(streamed))
    assert text == call.text == "It rains."
    assert (call.provider, call.endpoint, call.model) == ("gemini", "generate_content", MODEL)
    assert call.usage == llmtape.TokenUsage(1000, 100)
    assert call.cost == pytest.approx(1000 * 0.3e-6 + 100 * 2.5e-6)


@pytest.mark.parametrize("variable", [None, "project-of-ci"])
async def test_replay_needs_no_credentials_and_no_project(
    ask, server, recording, replaying, look_ups, saved, monkeypatch, caplog, variable
):
    server.queue(said(f"You sent {TOKEN}"))
    with recording():
        await ask()
    assert server.got[0].metadata["authorization"] == f"Bearer {TOKEN}"
    stored = b"".join(saved().values()).decode()
    assert (TOKEN in stored, "our-project" in stored) == (False, False)
    look_ups.clear()
    if variable:
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", variable)
    with replaying():
        assert await ask(project=None, location="europe-west4") == "You sent [REDACTED]"
    assert (look_ups, caplog.messages) == ([], [])


async def test_a_client_that_was_built_in_replay_can_record(client, server, recording, look_ups):
    with llmtape.tape():
        built = client()
    assert look_ups == []
    server.queue(said("Hi"))
    with recording():
        await done(built.generate_content(model=f"publishers/google/models/{MODEL}"))
    assert server.got[0].metadata["authorization"] == f"Bearer {TOKEN}"


def test_over_http_a_script_needs_no_credentials_either(server, look_ups):
    with llmtape.tape(script=["Paris"]):
        vertexai.init(project="p", api_endpoint=server.address, api_transport="rest")
        assert GenerativeModel(MODEL).generate_content("Capital?").text == "Paris"
    assert look_ups == []


async def test_a_call_that_is_let_out_signs_in(ask, server):
    server.queue(said("Live"))
    with llmtape.tape(endpoints=f"!{server.address}/google.cloud.aiplatform.*"):
        assert await ask() == "Live"
        with pytest.raises(llmtape.LLMTapeError, match="is missing"):
            await ask(project=None)
    assert [got.metadata["authorization"] for got in server.got] == [f"Bearer {TOKEN}"]


def test_another_client_still_finds_its_credentials(look_ups):
    with llmtape.tape():
        assert google.auth.default()[1] == "found-project"


async def test_a_schema_is_stored_in_one_order(ask, round_trip, cassettes):
    """Protobuf's maps have another order in each process, and the order of properties counts."""
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in "qwertzui"}}
    config = GenerationConfig(response_mime_type="application/json", response_schema=schema)
    _, [call] = await round_trip(partial(ask, generation_config=config), said("{}"))
    stored = call.request["generationConfig"]["responseSchema"]
    assert list(stored["properties"]) == sorted("qwertzui")
    assert stored["propertyOrdering"] == list("qwertzui")


async def test_an_error_keeps_its_class_and_details(ask, streamed, round_trip):
    async def app():
        with pytest.raises(exceptions.InvalidArgument) as caught:
            await ask(streamed)
        return caught.value.message, caught.value.reason, caught.value.details

    status = status_pb2.Status(code=3, message="Bad field.")
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason="BAD_FIELD"))
    trailers = (("grpc-status-details-bin", status.SerializeToString()),)
    seen, _ = await round_trip(app, Fail("INVALID_ARGUMENT", "Bad field.", trailers))
    assert seen[:2] == ("Bad field.", "BAD_FIELD")


async def test_a_token_in_an_error_is_removed(ask, server, recording, replaying, saved):
    status = status_pb2.Status(code=5, message=f"No {TOKEN}")
    status.details.add().Pack(error_details_pb2.DebugInfo(detail=TOKEN))
    trailers = ("grpc-status-details-bin", status.SerializeToString()), ("a-bin", TOKEN.encode())
    server.queue(Fail("NOT_FOUND", status.message, trailers))
    with recording(), pytest.raises(exceptions.NotFound):
        await ask()
    assert TOKEN.encode() not in b"".join(saved().values())
    with replaying(), pytest.raises(exceptions.NotFound, match=r"No \[REDACTED]") as caught:
        await ask()
    assert caught.value.details[0].detail == "[REDACTED]"


async def test_scripts_answer(ask, streamed, look_ups):
    script = [llmtape.error("rate_limit", retry_after=2), "It rains."]
    with llmtape.tape(script=script):
        with pytest.raises(exceptions.ResourceExhausted) as caught:
            await ask(streamed)
        assert await ask(streamed) == "It rains."
    assert (caught.value.details[0].retry_delay.seconds, look_ups) == (2, [])


async def test_a_cut_stream_is_unavailable(ask, round_trip, replaying):
    await round_trip(partial(ask, True), answer(True))
    with replaying(override={1: llmtape.reply(cut_after=1)}):
        with pytest.raises(exceptions.ServiceUnavailable):
            await ask(True)
        assert await ask(True) == "It rains."


async def test_embeddings_are_recorded_and_scripted(client, round_trip):
    async def embed():
        endpoint = "projects/p/locations/l/publishers/google/models/text-embedding-005"
        request = v1.PredictRequest(endpoint=endpoint)
        request.instances.append({"content": "Hi"})
        answer = await done(client().predict(request))
        return list(answer.predictions[0]["embeddings"]["values"])

    response = v1.PredictResponse()
    response.predictions.append({"embeddings": {"values": [0.5, 0.25]}})
    vector, [call] = await round_trip(embed, response)
    assert (vector, call.endpoint) == ([0.5, 0.25], "embed_content")
    with llmtape.tape(script=[llmtape.reply(embedding=vector)]):
        assert await embed() == vector


async def test_an_embedding_model_replays_with_its_look_up(server, round_trip):
    async def embed():
        vertexai.init(project="p", api_endpoint=server.address)
        model = TextEmbeddingModel.from_pretrained("text-embedding-005")
        return model.get_embeddings(["Hi"])[0].values

    name = "publishers/google/models/text-embedding-005"
    found = v1.PublisherModel(
        name=name,
        launch_stage="GA",
        publisher_model_template="projects/{user-project}/locations/{location}/" + name,
        predict_schemata={"instance_schema_uri": TextEmbeddingModel._INSTANCE_SCHEMA_URI},
    )
    response = v1.PredictResponse()
    statistics = {"token_count": 1, "truncated": False}
    response.predictions.append({"embeddings": {"values": [0.5], "statistics": statistics}})
    vector, calls = await round_trip(embed, found, response)
    assert (vector, calls[0].cost, calls[1].model) == ([0.5], 0, "text-embedding-005")


async def test_a_stream_in_both_directions_is_refused(client, server):
    with pytest.raises(llmtape.TapeUnsupportedError, match="both directions"), llmtape.tape():
        await done(client().streaming_predict(iter([v1.StreamingPredictRequest()])))
    assert server.got == []


def test_the_mock_fixture_answers(mock_gemini, server):
    mock_gemini.add_response("Paris")
    vertexai.init(project="p", api_endpoint=server.address)
    assert GenerativeModel(MODEL).generate_content("Capital?").text == "Paris"
