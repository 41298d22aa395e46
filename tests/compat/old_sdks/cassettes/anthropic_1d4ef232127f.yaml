cassette_version: 2
provider: anthropic
request:
  fingerprint: sha256:1d4ef232127f3482102abfdb98892ead222bb9e33765e5146c30ce34d606031c
  url: POST localhost/v1/messages
  normalized:
    max_tokens: 99
    messages:
    - role: user
      content: What is the weather in Oslo?
    model: claude-test
responses:
- body:
    id: msg_4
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
