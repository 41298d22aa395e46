import hashlib
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llmtape._request.request import StoredRequest, fingerprint
from llmtape._request.rules import Rules
from tests.request.making import json_values, same, seeded, sent

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text(encoding="utf-8"))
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


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["name"])
@pytest.mark.parametrize("version", [2, 3])
def test_fingerprints_stay_the_same_in_every_release(case, version):
    body = case["body"].encode() if isinstance(case["body"], str) else case["body"]
    rules = Rules.from_description(case.get("rules", {}))
    match = case.get("match", ()) if version >= 3 else ()
    request = sent(body, case["url"], case.get("headers"), version=version, match=match)
    # A case has a second fingerprint only where version 3 differs.
    assert rules.apply(request).fingerprint == case.get(f"expected_{version}", case["expected"])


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
