cassette_version: 2
provider: anthropic
request:
  fingerprint: sha256:07fd6ef4c44e58f10f3b144e84a9e0abc8feaf4635c21ac9d526e97892ea72ec
  url: POST localhost/v1/messages
  normalized:
    max_tokens: 99
    messages:
    - role: user
      content: What is the weather in Oslo?
    model: m
responses:
- body:
    id: msg_6
    type: message
    role: assistant
    model: claude-test
    content:
    - type: text
      text: It is raining in Oslo.
    stop_reason: end_turn
    stop_sequence: null
    usage:
      input_tokens: 3
      output_tokens: 5
  metadata:
    recorded_at: "2026-12-25T19:22:09+00:00"
    sdk_version: anthropic==0.60.0
    api_version: "2023-06-01"
    latency_ms: 3
metadata: {function_name: calls.record}
