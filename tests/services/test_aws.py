"""AWS's other services replay as Bedrock does, with no credentials."""

import contextlib
import json
import os
import zlib

import boto3
import pytest

import llmtape
from tests.support import answers, wire
from tests.support.aws import KEYS, Aws, chain  # noqa: F401
from tests.support.bedrock import ACCESS_KEY
from tests.support.calls import ask
from tests.support.results import done
from tests.support.service import Response


@pytest.fixture(params=["botocore", "aiobotocore"])
async def aws(request, service):
    async with contextlib.AsyncExitStack() as stack:
        yield Aws(request.param, service.url, stack)


async def test_dynamodb_replays_with_no_look_up(aws, chain, service, tape, on_disk):  # noqa: F811
    def table(request):
        is_get = request.headers["x-amz-target"].endswith("GetItem")
        body = json.dumps({"Item": {"id": {"S": "A1"}}} if is_get else {}).encode()
        return Response(body, 200, [("x-amz-crc32", str(zlib.crc32(body)))])

    service.routes["/"], key = table, {"TableName": "orders", "Key": {"id": {"S": "A1"}}}
    with tape("record"):
        client = await aws.client("dynamodb", keys={})
        await done(client.delete_item(**key))
        await done(client.get_item(**key))
    assert all(ACCESS_KEY in request.headers["authorization"] for request in service.requests)
    service.stop()
    chain.searches, chain.has_keys = 0, False
    with tape() as t:
        client = await aws.client("dynamodb", keys={})
        assert (await done(client.get_item(**key)))["Item"] == {"id": {"S": "A1"}}
    assert (chain.searches, len(t.service_calls), t.calls) == (0, 1, [])
    assert ACCESS_KEY not in on_disk()


async def test_an_upload_in_aws_chunks_is_read_as_its_content(aws, service):
    aws.use_https(os.environ["SSL_CERT_FILE"])  # Only there does the checksum follow the body.
    client = await aws.client("s3")
    with llmtape.tape(override={"PUT /bucket/a": ""}) as t:
        await done(client.put_object(Bucket="bucket", Key="a", Body=b"hello"))
    assert t.service_calls[0].request == "hello"


async def test_s3_gives_an_objects_very_bytes(aws, service, twice):
    content = b'{ "a" :  1 }\n'
    headers = [("Content-Type", "application/json"), ("Accept-Ranges", "bytes")]
    service.routes["/bucket/a"] = lambda r: Response(content * (r.method != "PUT"), 200, headers)
    client, at = await aws.client("s3"), {"Bucket": "bucket", "Key": "a"}

    async def app():
        await done(client.put_object(**at, Body=content))
        body = (await done(client.get_object(**at)))["Body"]
        return await done(body.read()), (await done(client.head_object(**at)))["ContentLength"]

    assert await twice(app) == ((content, len(content)),) * 2


async def test_the_keys_of_a_role_stay_off_the_disk(aws, service, twice, on_disk):
    service.routes["/"] = (
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>made-up-1</AccessKeyId>"
        "<SecretAccessKey>made-up-2</SecretAccessKey><SessionToken>made-up-3</SessionToken>"
        "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
    )
    client = await aws.client("sts")
    role = {"RoleArn": "arn:aws:iam::123456789012:role/app", "RoleSessionName": "app"}
    live, replayed = await twice(lambda: done(client.assume_role(**role)))
    assert live["Credentials"]["SessionToken"] == "made-up-3"
    assert set(replayed["Credentials"].values()) == {"[REDACTED]"}
    assert "made-up" not in on_disk()


async def test_an_override_needs_no_credentials(aws, chain):  # noqa: F811
    with llmtape.tape(override={"POST /": {"TableNames": ["orders"]}}):
        client = await aws.client("dynamodb", keys={})
        assert (await done(client.list_tables()))["TableNames"] == ["orders"]
    assert chain.searches == 0


async def test_a_service_that_is_not_listed_goes_out(aws, service, tape):
    service.routes["/"] = {"TableNames": []}
    with tape(services=["shop.test"]) as t:
        await done((await aws.client("dynamodb")).list_tables())
    assert (len(service.requests), t.service_calls) == (1, [])


@pytest.fixture(params=["key", "profile"])
def tables_of(request, aws, chain, service, monkeypatch, tmp_path):  # noqa: F811
    """`tables_of(who)` enters one tape as that identity. The service answers anew each time."""
    (tmp_path / "config").write_text("[profile admin]\n[profile guest]\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    service.routes["/"] = lambda _: {"TableNames": [f"table-{len(service.requests)}"]}

    async def tables_of(who, **options):
        monkeypatch.setenv("AWS_PROFILE", who if request.param == "profile" else "admin")
        keys = KEYS | {"aws_access_key_id": f"{who}-key"} if request.param == "key" else {}
        with llmtape.tape("tables", services=["localhost"], **options):
            client = await aws.client("dynamodb", keys=keys)
            return (await done(client.list_tables()))["TableNames"]

    return tables_of


async def test_another_identity_with_another_answer_stops_recording(tables_of, set_mode, cassettes):
    set_mode("record")
    assert await tables_of("admin") == await tables_of("admin") == ["table-1"]
    with pytest.raises(llmtape.ConfigError, match="another credential"):
        await tables_of("guest")
    assert cassettes() == []


async def test_an_identity_can_be_ignored(tables_of, set_mode):
    set_mode("record")
    for who in "admin", "guest":
        assert await tables_of(who, ignore=["header.authorization"]) == ["table-1"]


def test_a_sessions_later_client_is_the_same_identity(chain, service, set_mode):  # noqa: F811
    service.routes["/"] = lambda _: {"TableNames": [f"table-{len(service.requests)}"]}
    session = boto3.Session(region_name="us-east-1")

    @llmtape.tape(services=["localhost"])
    def tables():
        with contextlib.closing(session.client("dynamodb", endpoint_url=service.url)) as client:
            return client.list_tables()["TableNames"]

    set_mode("record")
    assert tables() == tables() == ["table-1"]


@pytest.mark.parametrize("key", ["123456", "test123"])
async def test_the_short_keys_of_a_local_stand_in_change_no_answer(
    aws, service, provider, clients, tape, key
):
    service.routes["/"] = {"TableNames": []}
    provider.queue(wire.whole(answers.chat("Call +1234567890 about test123.")))
    keys = {"aws_access_key_id": key, "aws_secret_access_key": key}
    for mode in "record", None:
        with tape(mode, services=[]):
            await done((await aws.client("dynamodb", keys=keys)).list_tables())
            assert ask(clients.openai()) == "Call +1234567890 about test123."


async def test_a_short_secret_key_that_is_no_word_stays_out(aws, service, clients, tape, cassettes):
    service.routes["/"] = {"TableNames": []}
    keys = {"aws_access_key_id": "minioapp", "aws_secret_access_key": "Xk29fjQp71Lm"}
    with tape("record", services=[]):
        await done((await aws.client("dynamodb", keys=keys)).list_tables())
        ask(clients.openai(), "Why does Xk29fjQp71Lm fail?")
    [cassette] = cassettes()
    assert "Why does [REDACTED] fail?" in cassette.read_text()


async def test_each_client_signs_as_its_session_was_when_it_was_built(aws, chain, service, tape):  # noqa: F811
    service.routes["/"] = {"TableNames": []}
    with tape("record", services=["localhost"]):
        session = aws.new_session()
        clients = [await aws.client("dynamodb", {}, session)]
        for who in "admin", "guest":
            session.set_credentials(f"{who}-key", "secret")
            clients.append(await aws.client("dynamodb", {}, session))
        for client in clients * 2:
            await done(client.list_tables())
    signers = [
        each.headers["authorization"].split("=")[1].split("/")[0] for each in service.requests
    ]
    assert signers == [ACCESS_KEY, "admin-key", "guest-key"] * 2
    assert chain.searches == 1


async def test_a_session_searches_once_though_the_app_asks_first(aws, chain, service, tape):  # noqa: F811
    service.routes["/"] = {"TableNames": []}
    with tape("record", services=["localhost"]):
        session = aws.new_session()
        clients = [await aws.client("dynamodb", {}, session) for _ in range(2)]
        assert (await done(session.get_credentials())).access_key == ACCESS_KEY
        for client in [*clients, await aws.client("dynamodb", {}, session)]:
            await done(client.list_tables())
    assert (len(service.requests), chain.searches) == (3, 1)


async def test_a_client_that_is_built_after_a_live_call_has_the_host_of_replay(
    aws,
    chain,  # noqa: F811
    service,
    tape,
    monkeypatch,
):
    """With an account's id in hand, botocore puts that in DynamoDB's host."""
    monkeypatch.setattr(chain, "find", lambda kind: kind(ACCESS_KEY, "s", account_id="4711" * 3))
    service.routes["/"] = {"TableNames": []}
    with tape("record", services=["localhost"]):
        session = aws.new_session()
        await done((await aws.client("dynamodb", {}, session)).list_tables())
        client = await aws.client("dynamodb", {}, session)
        assert client._request_signer._credentials.get_deferred_property("account_id")() is None
