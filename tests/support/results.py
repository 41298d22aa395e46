"""Read an SDK's results in one way, whether its client is sync or async."""

import contextlib
import inspect

import pydantic


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def each(stream):
    stream = await done(stream)
    if hasattr(stream, "__aiter__"):
        async for item in stream:
            yield item
    else:
        for item in stream:
            yield item


async def every(stream):
    return [item async for item in each(stream)]


@contextlib.asynccontextmanager
async def entered(manager):
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


async def within(manager, *readers):
    """Enter the manager, and return what each reader makes of it."""
    async with entered(manager) as value:
        return [await done(read(value)) for read in readers]


async def until_error(stream):
    """The items of a stream that must fail, then its error."""
    items = []
    try:
        async for item in each(stream):
            items.append(item)
    except Exception as error:
        return [*items, error]
    raise AssertionError(f"the stream did not fail: {items}")


async def settled(value):
    """A result as plain data that can be compared, with the class of each object."""
    value = await done(value)
    if isinstance(value, list):
        return [await settled(item) for item in value]
    if isinstance(value, Exception):
        return type(value), str(value)
    if isinstance(value, pydantic.BaseModel):
        # Gemini's objects carry the response's headers, and cassettes keep only some.
        return type(value), value.model_dump(exclude={"sdk_http_response"}, warnings=False)
    return value
