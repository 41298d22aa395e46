"""What the commands make of an answer that was edited by hand."""

import json

import pytest

import llmtape
from tests.exchange.test_refresh import backdate
from tests.support.calls import ask


def test_list_marks_it_and_check_does_not_call_it_stale(client, record, cli, cassettes):
    record(llmtape.tape("chat")(lambda: ask(client)))
    [path] = cassettes()
    backdate(path, 0)
    assert "(edited)" not in cli("list").out
    cli("check", code=1)
    path.write_text(path.read_text().replace("Answer 1", "Mine"))
    assert "(edited)" in cli("list").out
    assert json.loads(cli("list", "--json").out)["cassettes"][0]["edited"] == 1
    cli("check")


@pytest.mark.parametrize("answer", ["Answer 1", "Mine"])
def test_accept_neither_makes_nor_hides_an_edit(client, record, cli, cassettes, set_mode, answer):
    @llmtape.tape("chat")
    def chat(system):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}]
        return client.chat.completions.create(model="m", messages=messages).choices[0].message

    record(chat, "Be brief.")
    [path] = cassettes()
    path.write_text(path.read_text().replace("Answer 1", answer))
    with pytest.raises(llmtape.CassetteNotFoundError):
        chat("Be very brief.")
    cli("accept", "--yes")
    set_mode("refresh")
    assert chat("Be very brief.").content.startswith("Mine" if answer == "Mine" else "Answer 2")
