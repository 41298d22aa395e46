"""A small agent, with a switch for each of five faults."""

import json

import httpx
import openai

import llmtape

PLANTED = {
    "restarts": "It runs the whole conversation again after an error.",
    "trusts_length": "It takes an answer that hit the token limit as whole.",
    "trusts_content": "It takes for granted that an answer has text.",
    "trusts_json": "It takes for granted that a tool's arguments are JSON.",
    "insists": "It asks the order service until that answers.",
}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
SORRY = "Sorry, a colleague will get back to you."


@llmtape.tool
def refund(order):
    return f"{order} is refunded"


class Agent:
    def __init__(self, client, orders_url, planted=()):
        self.client, self.orders_url, self.planted = client, orders_url, planted
        self.http = httpx.Client()

    def run(self):
        for _ in range(2 if "restarts" in self.planted else 1):
            try:
                return self._converse()
            except (openai.APIError, httpx.HTTPError, TimeoutError):
                continue
        return SORRY

    def _order(self):
        while True:
            try:
                return self.http.get(f"{self.orders_url}/orders/A7").raise_for_status().text
            except httpx.HTTPError:
                if "insists" not in self.planted:
                    raise

    def _converse(self):
        messages = [{"role": "user", "content": f"Refund {self._order()}"}]
        while choice := self._ask(messages):
            if not choice.message.tool_calls:
                return choice.message.content.strip()
            (call,) = choice.message.tool_calls
            result = refund(**json.loads(call.function.arguments))
            messages += [
                {"role": "assistant", "tool_calls": [call.to_dict()]},
                {"role": "tool", "tool_call_id": call.id, "content": result},
            ]
        return SORRY

    def _ask(self, messages):
        for _ in range(2):
            answer = self.client.chat.completions.create(model="m", messages=messages, tools=TOOLS)
            if self._is_usable(answer.choices[0]):
                return answer.choices[0]
        return None

    def _is_usable(self, choice):
        message = choice.message
        if message.tool_calls:
            is_json = message.tool_calls[0].function.arguments.endswith("}")
            return is_json or "trusts_json" in self.planted
        if not message.content:
            return "trusts_content" in self.planted
        return choice.finish_reason != "length" or "trusts_length" in self.planted
