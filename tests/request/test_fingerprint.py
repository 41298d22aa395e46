import hashlib
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._request.request import StoredRequest, fingerprint
from llmtape._request.rules import Rules
from tests.request.making import json_values, same, seeded, sent, with_redactor

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text(encoding="utf-8"))
AS_VERSION2 = json.loads(Path(__file__).with_name("golden_version2.json").read_text())
values = json_values(st.text(max_size=6))


def request(body):
    return StoredRequest("POST host/path", (), {"value": body})


def backwards(value):
    if isinstance(value, dict):
        return {name: backwards(value[name]) for name in reversed(value)}
    return [backwards(item) for item in value] if isinstance(value, list) else value


def typed(value):
    """Python's own equality, except that True is not 1."""
    if isinstance(value, dict):
        return {name: typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return isinstance(value, bool), value


def sent_in(case):
    body = case["body"].encode() if isinstance(case["body"], str) else case["body"]
    return with_redactor(body, case["url"], case.get("headers"), match=case.get("match", ()))


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["name"])
def test_fingerprints_stay_the_same_in_every_release(case):
    rules = Rules.from_description(case.get("rules", {}))
    # A case has a second fingerprint only where version 3 differs.
    assert rules.apply(sent_in(case)[0]).fingerprint == case.get("expected_3", case["expected"])


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["name"])
def test_what_version_2_stored_upgrades_to_todays_request(case, tmp_path):
    document = {"cassette_version": 2, "provider": "openai", "request": AS_VERSION2[case["name"]]}
    path = tmp_path / f"old_{'0' * 12}.yaml"
    path.write_text(yaml.safe_dump(document | {"responses": [], "metadata": {}}, sort_keys=False))
    today, redactor = sent_in(case)
    found = TapeFiles.of(path).find(MatchKey(today, Rules(), redactor))
    # Version 2 stored no header, and neither a port nor a word that it took for a secret.
    assert bool(found) != bool(today.headers or "match" in case or "approved" in str(today.body))


def test_the_hash_is_of_compact_sorted_ascii_json():
    body = {"z": [1.0, 0.5, 1e16, -0.0], "a": "é", "stream": False}
    text = b'["GET h/p?a=1&b=2",["x","y"],{"a":"\\u00e9","z":[1,0.5,10000000000000000,0]}]'
    expected = "sha256:" + hashlib.sha256(text).hexdigest()
    assert fingerprint(StoredRequest("GET h/p?b=2&a=1", ("y", "x"), body)) == expected


def test_values_of_different_types_differ():
    lookalikes = [True, 1, "1", "1.0", "1.0,", "1,", [1], None, "", 0, False, {}, []]
    assert len({fingerprint(request(value)) for value in lookalikes}) == len(lookalikes)


def test_method_and_path_are_read_from_the_url():
    found = StoredRequest("GET host:81/v1/files?after=a/b", (), None)
    assert (found.method, found.path) == ("GET", "/v1/files")


@seeded
@given(values)
def test_key_order_never_counts(value):
    assert same(sent({"value": value}), sent({"value": backwards(value)}))


@seeded
@given(values, values)
def test_requests_match_exactly_when_their_values_are_equal(a, b):
    assert same(sent({"value": a}), sent({"value": b})) == (typed(a) == typed(b))


@seeded
@given(values)
def test_a_request_rebuilt_from_yaml_keeps_its_fingerprint(value):
    assert same(request(yaml.safe_load(yaml.safe_dump(value))), request(value))
    assert sent({"value": value}).body == {"value": value}


@pytest.mark.parametrize(
    ("choice", "counts"),
    [("any", True), ({"allowed_tools": {"mode": "any", "tools": ["f"]}}, True), ("auto", False)],
)
def test_order_counts_in_a_tool_that_an_interaction_must_call(choice, counts):
    def interaction(names):
        schema = {"properties": {name: {} for name in names}}
        tool = {"type": "function", "name": "f", "parameters": schema}
        return sent({"tools": [tool], "generation_config": {"tool_choice": choice}})

    assert same(interaction("ab"), interaction("ba")) is not counts
