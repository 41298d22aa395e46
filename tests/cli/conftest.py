"""The command, run in this process."""

import json
from typing import NamedTuple

import pytest

from llmtape._cli.main import main


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """`cli("list")` must exit with `code`."""

    def cli(*arguments, code=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exited:
            main(list(map(str, arguments)), prog_name="llmtape")
        done = Done(exited.value.code, *capfd.readouterr())
        assert done.code == code, done.out + done.err
        return done

    return cli


@pytest.fixture
def client(clients):
    return clients.openai()


@pytest.fixture
def record(set_mode):
    """`record(program)` records it, and then starts a run that replays."""

    def record(program, *arguments, **options):
        set_mode("record-missing")
        result = program(*arguments, **options)
        set_mode(None)
        return result

    return record


@pytest.fixture
def miss(new_run):
    """`miss(program)` is a run that ends in a miss."""
    from llmtape import CassetteNotFoundError

    def miss(program, *arguments, **options):
        new_run()
        with pytest.raises(CassetteNotFoundError):
            program(*arguments, **options)
        new_run()

    return miss
