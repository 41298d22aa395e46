cassette_version: 3
provider: anthropic
request:
  fingerprint: sha256:4924c83899878fbd29f13260d8f759207217d40de52dc94201d07b741fce22d9
  url: POST localhost/v1/messages
  normalized:
    max_tokens: 99
    messages:
    - role: user
      content: Hi
    model: claude-test
responses:
- body:
    id: msg_1
    type: message
    role: assistant
    model: claude-test
    content:
    - type: text
      text: Answer 3 to Hi
    stop_reason: end_turn
    stop_sequence: null
    usage:
      input_tokens: 3
      output_tokens: 5
  metadata:
    recorded_at: "2026-12-30T03:23:32+00:00"
    sdk_version: anthropic==2.25.0
    api_version: "2026-10-21"
    latency_ms: 2
metadata: {function_name: calls.run}
