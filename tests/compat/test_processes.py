"""Worker processes, of multiprocessing and of Dask, record into one folder."""

import json

import pytest

APP = """
    import json, multiprocessing, os, sys, llmtape, openai

    def ask(prompt):
        with openai.OpenAI() as client:
            return client.responses.create(model="m", input=prompt).output_text

    @llmtape.tape
    def taped(prompt):
        return ask(prompt)

    @llmtape.tape(script=["Scripted"])
    def scripted(prompt):
        return ask(prompt)

    def work(run_all):
        prompts = [f"prompt {number}" for number in range(8)] * 2
        answers = run_all(taped, prompts) + run_all(scripted, prompts[:2])
        if os.environ["LLMTAPE_MODE"] == "replay":
            try:
                run_all(taped, ["never recorded"])
            except llmtape.CassetteNotFoundError:
                answers.append("miss")
        print(json.dumps(answers))

    if __name__ == "__main__":
        if sys.argv[1] == "dask":
            from dask.distributed import Client

            options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
            with Client(n_workers=2, **options) as dask:
                work(lambda function, items: dask.gather(dask.map(function, items, pure=False)))
        else:
            scripted("so that a fork copies a process that has used a tape")
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                work(lambda function, items: pool.map(function, items, chunksize=1))
"""


@pytest.mark.parametrize("workers", ["fork", "spawn", "dask"])
def test_workers_record_each_prompt_once_and_replay_it(project, provider, workers):
    def run(mode):
        env = {**provider.env, "LLMTAPE_MODE": mode}
        return json.loads(project.python(project.write("app.py", APP), workers, env=env).stdout)

    recorded = run("record")
    assert [answer.partition(" to ")[2] for answer in recorded[:8]] == [
        f"prompt {number}" for number in range(8)
    ]
    assert recorded[8:] == [*recorded[:8], "Scripted", "Scripted"]
    assert len(provider.requests) == 8
    assert len(list((project.root / ".cassettes/app").glob("taped_*.yaml"))) == 8
    provider.stop()
    assert run("replay") == [*recorded, "miss"]


def test_dask_workers_that_start_in_a_replaying_tape_pay_for_nothing(project, provider):
    main = """
    if __name__ == "__main__":
        from dask.distributed import Client

        taped("Hi")
        del os.environ["LLMTAPE_MODE"]
        options = {"host": "127.0.0.1", "dashboard_address": None}
        with llmtape.tape(), Client(n_workers=1, **options) as dask:
            print(dask.gather(dask.map(taped, ["Hi"] * 2, pure=False)))
            print(type(dask.submit(ask, "Hi").exception()).__name__)
    """
    app = APP.partition("    if __name__")[0] + main
    done = project.run(app, env=provider.env | {"LLMTAPE_MODE": "record"})
    assert done.stdout.splitlines() == [str(["Answer 1 to Hi"] * 2), "TapeUnsupportedError"]
    assert len(provider.requests) == 1
