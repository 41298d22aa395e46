"""Records the agent once, then replays it with its database deleted and its model stopped."""

import os
import sqlite3
import tempfile
from contextlib import closing

import agent
import stand_in

import llmtape


def ask(mode, folder, database):
    with llmtape.tape("support", mode=mode, cassette_dir=folder) as t:
        print(agent.run("Where is order A7?", database))
    print(" ", ", ".join(f"{run.name}: {run.source}" for run in t.tool_runs))


with tempfile.TemporaryDirectory() as folder:
    database = os.path.join(folder, "shop.db")
    with closing(sqlite3.connect(database)) as db:
        db.execute("CREATE TABLE orders AS SELECT 'A7' AS id, 'shipped' AS status")

    with stand_in.serving() as url:
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="stand-in")
        ask("record", folder, database)

    os.remove(database)
    ask("replay", folder, database)
