import copy
import json
import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmtape
from llmtape._errors import ConfigError
from llmtape._request import masks
from llmtape._request.masks import mask_source, register_mask
from llmtape._request.request import StoredRequest, fingerprint
from llmtape._request.rules import Rules
from tests.request.making import chat, seeded, sent

A, B, C = (str(uuid.UUID(int=number * 0xABCDEF)) for number in (1, 2, 3))


def matches(rules, a, b):
    return rules.apply(a).fingerprint == rules.apply(b).fingerprint


def masked(name, text):
    return list(Rules(mask=[name]).apply(chat(text)).values.values())


def test_no_rules_give_the_plain_fingerprint():
    assert not Rules()
    assert Rules().describe() == {}
    assert Rules().apply(chat("«")) == (fingerprint(chat("«")), chat("«"), {})


def test_order_and_repetition_of_rules_make_no_difference():
    one, other = Rules(("b", "a"), ("uuid", "date")), Rules(("a", "b", "a"), ("date", "uuid"))
    assert len({one, other, Rules.from_description(one.describe())}) == 1
    assert other.describe() == {"ignore": ["a", "b"], "mask": ["date", "uuid"]}


@pytest.mark.parametrize("padding", ["", "word " * 2000], ids=["short", "long"])
def test_a_text_that_was_masked_before_is_masked_by_each_requests_own_rules_and_order(padding):
    text = f"{padding}{A} on 2026-01-02"

    def values(mask, *texts):
        return (
            Rules(mask=mask).apply(StoredRequest("POST host/", (), {"texts": list(texts)})).values
        )

    assert values(["uuid"], text) == {"«1:uuid»": A}
    assert values(["uuid"], B, text) == {"«1:uuid»": B, "«2:uuid»": A}
    assert values(["date"], text) == {"«1:date»": "2026-01-02"}


def test_applying_rules_leaves_the_request_as_it_was():
    def clear(body):
        body["metadata"].clear()
        return body

    request = chat(A, metadata={"a": 1})
    before = copy.deepcopy(request)
    Rules(["messages.*.role"], ["uuid"], clear).apply(request)
    assert request == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": ["uuids"]}, "Did you mean 'uuid'"),
        ({"mask": ["timestamp"]}, "Did you mean 'datetime'"),
        ({"mask": ["tempdir"]}, "Did you mean 'tmp_path'"),
        ({"mask": ["order-("]}, "no regular expression"),
        ({"mask": [5]}, "not 5"),
        ({"mask": [re.compile(b"a")]}, "a name or a regular expression"),
        ({"ignore": ["a..b"]}, "Can't ignore 'a..b'"),
        ({"ignore": ["messages[0].content"]}, "messages.0.content"),
        ({"ignore": ["**.id"]}, "Can't ignore"),
    ],
)
def test_a_bad_rule_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        Rules(**options)


@pytest.mark.parametrize("options", [{"mask": 5}, {"ignore": [None]}, {"normalize": "name"}])
def test_a_rule_of_the_wrong_type_is_named(options):
    with pytest.raises(ConfigError, match=f"{next(iter(options))} must be a"):
        llmtape.tape(**options)


@pytest.mark.parametrize(
    ("path", "a", "b"),
    [
        ("user", {"user": "a"}, {}),
        ("metadata.*", {"metadata": {"a": 1}}, {}),
        ("metadata.run", {"metadata": {"run": 1}}, {"metadata": None}),
        ("a.b.c", {"a": {"b": {"c": 1}}}, {"a": {}}),
        ("tools.*.f.text", {"tools": [{"f": {"text": "a"}, "n": 1}]}, {"tools": [{"n": 1}]}),
        ("items.1", {"items": [1, 2, 3]}, {"items": [1, 9, 3]}),
        ("tags.a\\.b", {"tags": {"a.b": 1}}, {}),
    ],
)
def test_an_ignored_field_does_not_count_but_its_neighbours_do(path, a, b):
    rules = Rules([path])
    assert matches(rules, chat("x", **a), chat("x", **b))
    assert not matches(rules, chat("x", **a), chat("y", **b))


def test_an_emptied_list_item_keeps_its_place():
    a, b = chat(items=[{"x": 1}, {"y": 1}]), chat(items=[{"y": 1}, {"x": 1}])
    assert not matches(Rules(["items.*.x"]), a, b)


def test_host_betas_and_query_can_be_ignored():
    a, b = StoredRequest("GET a/x?n=1&v=1", ("beta",), None), StoredRequest("GET b/x?n=1", (), None)
    paths = {"host", "betas", "query.v"}
    assert matches(Rules(paths), a, b)
    assert not any(matches(Rules(paths - {path}), a, b) for path in paths)
    assert not matches(Rules(paths), a, StoredRequest("GET a/x?n=2", (), None))


def test_normalize_sees_real_values_and_is_described_by_name():
    def upper(body):
        return {"text": body["messages"][0]["content"].upper()}

    rules = Rules(mask=["uuid"], normalize=upper)
    assert rules.apply(chat(A)).values == {"«1:uuid»": A.upper()}
    assert rules.describe()["normalize"].endswith("<locals>.upper")


@pytest.mark.parametrize(("result", "message"), [(None, "returned None"), ({"a": {1}}, "no JSON")])
def test_normalize_must_return_a_body(result, message):
    with pytest.raises(ConfigError, match=message):
        Rules(normalize=lambda body: result).apply(chat())


@pytest.mark.parametrize(
    ("name", "value", "rest"),
    [
        ("uuid", A.upper(), "_x"),
        ("date", "2024-01-31", "T10:00"),
        ("date", "Friday, March 1st, 2024", "."),
        ("date", "1 Mar 2024", ""),
        ("date", "3/1/2024", ""),
        ("datetime", "2024-01-31T10:00:00.123456+01:00", "."),
        ("datetime", "2024-01-31 10:00", " sharp"),
        ("datetime", "Fri, 01 Mar 2024 10:00:00 GMT", ""),
        ("datetime", "March 1, 2024 at 9:05 PM", ""),
        ("datetime", "Fri Mar  1 10:00:00 2024", ""),
        ("tmp_path", "/tmp", "/report.csv"),
        ("tmp_path", "/tmp/tmpa1_b2c3d", "/report.csv"),
        ("tmp_path", "/tmp/tmpa1_b2c3d", ".csv"),
        ("tmp_path", "/tmp/pytest-of-me/pytest-12/popen-gw1/test_a_0", "/report1.csv"),
        ("tmp_path", "/tmp/pytest-of-me/pytest-12", "/report1.csv"),
        ("tmp_path", "/scratch/ci/pytest-of-me/pytest-0/test_a0", "."),
        ("tmp_path", "/private/var/folders/x1/ab_c/T/tmpa1b2c3d4", "/a"),
        ("tmp_path", r"C:\Users\A B\AppData\Local\Temp\pytest-of-A B\pytest-3\test_a0", r"\a"),
        ("tmp_path", r"C:\Windows\TEMP\tmpa1b2c3d4", r"\a"),
    ],
)
def test_a_built_in_mask_takes_the_volatile_part_only(name, value, rest):
    text = f"See\n{value}{rest}"
    assert masked(name, text) == masked(name, json.dumps({"text": text})) == [value]


@pytest.mark.parametrize("name", masks.BUILT_IN)
def test_built_in_masks_pass_over_lookalikes(name):
    assert masked(name, "/home/tmp/a /tmpl/a /tmp.txt 12024-01-011 1234-56-78 10:00 May 5") == []


def test_equal_values_stay_equal_and_different_ones_different():
    rules = Rules(mask=["uuid"])
    assert matches(rules, chat(A, B, A), chat(B, C, B))
    assert not matches(rules, chat(A, B, A), chat(A, B, B))
    assert not matches(rules, chat(A, B), chat(A, A))


def test_key_order_does_not_change_the_numbering():
    rules = Rules(mask=["uuid"])
    assert rules.apply(chat(a=A, b=B)) == rules.apply(chat(b=B, a=A))


def test_the_longest_of_overlapping_masks_wins():
    found = Rules(mask=["date", "datetime", r"\d*"]).apply(chat("2024-01-31T10:00"))
    assert found.values == {"«1:datetime»": "2024-01-31T10:00"}


def test_the_url_is_masked_but_never_the_model_or_api_version():
    def request(id):
        url = f"POST h/deployments/m-2024-01-01/runs/{id}?api-version=2024-02-02"
        return StoredRequest(url, (), {"model": "m-2024-03-03", "all": [{"model": "m-2024-04-04"}]})

    rules = Rules(mask=["uuid", "date"])
    assert rules.apply(request(A)).request == request("«1:uuid»")


def test_a_mask_never_hides_which_file_was_sent():
    assert not matches(Rules(mask=[r"\w{64}"]), sent(b"\xff1"), sent(b"\xff2"))


def test_a_compiled_pattern_keeps_its_flags_and_is_never_a_name():
    assert masked(mask_source(re.compile("ab.", re.I | re.S)), "AB\n") == ["AB\n"]
    assert masked(mask_source(re.compile("(?s)ab.", re.I)), "AB\n") == ["AB\n"]
    assert masked(mask_source(re.compile("date")), "date 2024-01-31") == ["date"]


def test_a_registered_mask_is_described_by_its_pattern(request):
    request.addfinalizer(register_mask("order", r"order-\d+"))
    assert Rules(mask=["order"]).describe() == {"mask": [r"order-\d+"]}
    with pytest.raises(ConfigError, match="built in"):
        register_mask("uuid", ".+")


@seeded
@given(st.lists(st.sampled_from([A, B, "«", "»", "«1:uuid»", "1:uuid»", " "])).map("".join))
def test_masking_loses_nothing_so_no_text_can_pass_for_a_placeholder(text):
    found = Rules(mask=["uuid"]).apply(chat(text))
    content = found.request.body["messages"][0]["content"]
    assert re.sub(r"««|«\d:uuid»", lambda m: found.values.get(m[0], "«"), content) == text


def test_a_built_in_mask_is_known_in_any_case_and_with_any_separator():
    typed = Rules(mask=["UUID", "Date-Time", "tmp path", "DATE"])
    assert typed == Rules(mask=["uuid", "datetime", "tmp_path", "date"])
    assert Rules(mask=[re.compile("UUID")]).apply(chat("UUID", A)).values == {
        "«1:(?:UUID)»": "UUID"
    }
