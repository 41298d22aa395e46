"""The tool and the output type that every framework is given."""

import pydantic

QUESTION = "What is the weather in Oslo?"
FORECAST = "Oslo: 4 °C, rain"
OSLO = {"name": "Oslo", "people": 700_000}
INVALID = {"name": "Oslo", "people": "many"}


class City(pydantic.BaseModel):
    """A city."""

    name: str
    people: int


def weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"{city}: 4 °C, rain"
