"""A support agent on Pydantic AI, whose tools call the shop's REST service."""

import os

import httpx
from pydantic_ai import Agent

ORDERS_URL = os.environ.get("ORDERS_URL", "http://127.0.0.1:8001")

agent = Agent(
    "openai-chat:gpt-4o-mini",
    instructions=(
        "You are a shop's support agent. Look up the order first, and refund it if it is lost. "
        "If the shop's service is down, ask the customer to try again later."
    ),
)


def shop(method, path, body=None):
    try:
        return httpx.request(method, ORDERS_URL + path, json=body).raise_for_status().json()
    except httpx.HTTPError:
        return "The shop's service is down."


@agent.tool_plain
def find_order(order: str):
    """Look up an order's status."""
    return shop("GET", f"/orders/{order}")


@agent.tool_plain
def refund(order: str):
    """Pay the customer back."""
    return shop("POST", f"/orders/{order}/refund")


@agent.tool_plain
def escalate(order: str, reason: str):
    """Hand the case to a person."""
    return shop("POST", f"/orders/{order}/escalate", {"reason": reason})


def answer(question):
    return agent.run_sync(question).output
