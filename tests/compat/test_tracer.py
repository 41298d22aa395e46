"""OpenTelemetry's OpenAI instrumentation, which also wraps `create` with wrapt."""

import json

import pytest

# llmtape's wrappers stay once they are in, so each order needs a process of its own.
APP = """
    import json, sys, llmtape, openai
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    spans, tracers, tracer = InMemorySpanExporter(), TracerProvider(), OpenAIInstrumentor()
    tracers.add_span_processor(export.SimpleSpanProcessor(spans))
    client = openai.OpenAI()

    def ask(stream):
        spans.clear()
        messages = [{"role": "user", "content": "Hi"}]
        answer = client.chat.completions.create(model="m", messages=messages, stream=stream)
        if stream:
            text = "".join(chunk.choices[0].delta.content or "" for chunk in answer)
        else:
            text = answer.choices[0].message.content
        log = llmtape.current()
        source = log.last_call.source if log else "live"
        kept_arguments = bool(log) and log.last_call.kwargs["messages"] == messages
        print(json.dumps([text, source, kept_arguments, len(spans.get_finished_spans())]))

    for step in sys.argv[1:]:
        if step == "trace":
            tracer.instrument(tracer_provider=tracers)
        elif step == "untrace":
            tracer.uninstrument()
        elif step == "exit":
            tape.__exit__(None, None, None)
        else:
            script = [llmtape.reply("Scripted", when="Hi")]
            options = {"script": script} if step == "script" else {"mode": step, "repeat": True}
            tape = llmtape.tape("chat", **options)
            tape.__enter__()
        ask(stream=False)
        ask(stream=True)
"""
SOURCES = {"record": "recorded", "replay": "replayed", "script": "scripted", "exit": "live"}


@pytest.mark.parametrize(
    "steps",
    [
        "trace record untrace exit replay trace exit script untrace exit",
        "record trace exit untrace replay trace untrace exit trace script exit",
    ],
)
def test_each_call_has_one_span_and_is_taped(project, provider, steps):
    done = project.python(project.write("app.py", APP), *steps.split(), env=provider.env)
    calls = iter(map(json.loads, done.stdout.splitlines()))
    is_traced, source, recorded = False, "live", set()
    for step in steps.split():
        is_traced = {"trace": True, "untrace": False}.get(step, is_traced)
        source = SOURCES.get(step, source)
        for _ in ("whole", "streamed"):
            text, *seen = next(calls)
            assert seen == [source, source != "live", int(is_traced)], step
            if source == "recorded":
                recorded.add(text)
            assert (text in recorded) == (source in ("recorded", "replayed"))
            assert (text == "Scripted") == (source == "scripted")
