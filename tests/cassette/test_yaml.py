import pytest
import yaml
from hypothesis import given

from llmtape._cassette.yaml import fast_reader, reader
from llmtape._cassette.yaml.writer import OneLine, dump
from tests.cassette.samples import AWKWARD, GOLDEN, SAMPLES, mutations, seeded, st, values

documents = values.map(lambda value: dump({"a": value, "b": [value, {"c": 1}]}).encode())
goldens = st.sampled_from([(GOLDEN / f"{name}.yaml").read_bytes() for name in SAMPLES])


def assert_comes_back(document):
    data = dump(document).encode()
    for load in (reader.load, reader.load_general, yaml.safe_load):
        assert repr(load(data)) == repr(document)  # repr tells 1 from 1.0, and shows key order


@seeded(120)
@given(values)
def test_any_json_value_comes_back_exactly_from_every_reader(value):
    assert_comes_back({"block": value, "nested": [[value]], "flow": OneLine(value=value)})


def test_awkward_text_comes_back_as_a_key_and_as_a_value():
    for text in AWKWARD:
        for form in (text, f"a{text}", f"{text}a", f"a\n{text}", f"{text}\na"):
            assert_comes_back({form: [form, {form: [form]}], "flow": OneLine({form: form})})


@seeded(400)
@given(mutations(documents | goldens))
def test_whatever_the_fast_reader_accepts_is_what_safe_load_gives(data):
    fast = fast_reader.load(data)
    if fast is not None:
        assert repr(fast) == repr(yaml.safe_load(data)) == repr(reader.load_general(data))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_fast_reader_accepts_what_the_writer_makes(name):
    data = (GOLDEN / f"{name}.yaml").read_text(encoding="utf-8").encode()
    assert fast_reader.load(data) == yaml.safe_load(data)


@pytest.mark.parametrize("typed", ["2024-01-01", "2024-01-01T10:00:00Z", "No", "12:30", "007"])
def test_a_bare_word_that_yaml_versions_disagree_on_stays_text(typed):
    assert reader.load(f"a: {typed}\n".encode()) == {"a": typed}


@pytest.mark.parametrize("text", ["1e3", "1E-7", "0o17", "+1", ".5", "-.inf", "Null", "TRUE"])
def test_text_that_yaml_1_2_takes_for_another_type_is_quoted(text):
    assert dump({"a": text}) == f'a: "{text}"\n'


def test_space_that_a_formatter_would_trim_is_escaped():
    assert dump({"a": "x \n\xa0y"}) == 'a: "x \\n\\\n  \\u00a0y"\n'
