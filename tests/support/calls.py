"""The plainest call of each SDK, so that one test can run against all three."""


def _sdk(client):
    return type(client).__module__.partition(".")[0]


def send(client, prompt="Hi", *, stream=False, **options):
    """What the SDK returns: an answer or a stream or, from an async client, a coroutine."""
    messages = [{"role": "user", "content": prompt}]
    if _sdk(client) == "google":
        models = client.models
        create = models.generate_content_stream if stream else models.generate_content
        return create(**{"model": "gemini-test", "contents": prompt, **options})
    if stream:
        options["stream"] = True
    if _sdk(client) == "openai":
        defaults = {"model": "gpt-test", "messages": messages}
        return client.chat.completions.create(**{**defaults, **options})
    defaults = {"model": "claude-test", "max_tokens": 99, "messages": messages}
    return client.messages.create(**{**defaults, **options})


def text_of(answer):
    """The text of an answer or of one chunk of a stream."""
    if _sdk(answer) == "google":
        return answer.text or ""
    if _sdk(answer) == "openai":
        choice = answer.choices[0]
        return (choice.delta if hasattr(choice, "delta") else choice.message).content or ""
    if answer.type == "message":
        return answer.content[0].text
    return getattr(answer.delta, "text", "") if answer.type == "content_block_delta" else ""


def ask(client, prompt="Hi", *, stream=False, **options):
    answer = send(client, prompt, stream=stream, **options)
    return "".join(map(text_of, answer)) if stream else text_of(answer)


async def ask_async(client, prompt="Hi", *, stream=False, **options):
    answer = await send(client, prompt, stream=stream, **options)
    return "".join([text_of(chunk) async for chunk in answer]) if stream else text_of(answer)
