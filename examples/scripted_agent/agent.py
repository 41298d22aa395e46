"""A small agent. It knows nothing of llmtape."""

import json

import openai

FORECASTS = {"Oslo": "4 °C, rain", "Rome": "19 °C, sun"}
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def run(question, max_steps=5):
    messages = [{"role": "user", "content": question}]
    with openai.OpenAI() as client:
        for _ in range(max_steps):
            try:
                answer = client.chat.completions.create(
                    model="gpt-4o-mini", messages=messages, tools=[WEATHER]
                )
            except openai.RateLimitError:
                continue
            message = answer.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                forecast = FORECASTS[json.loads(call.function.arguments)["city"]]
                messages.append({"role": "tool", "tool_call_id": call.id, "content": forecast})
    raise RuntimeError(f"No answer after {max_steps} steps.")
