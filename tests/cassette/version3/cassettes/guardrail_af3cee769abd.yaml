cassette_version: 3
provider: anthropic
request:
  fingerprint: sha256:af3cee769abd31c4ff4c62a952d0ce12afa4941abe74cea48fe26afac282be33
  url: POST localhost/v1/messages
  headers:
    x-amzn-bedrock-guardrailidentifier: strict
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
      text: Answer 1 to Hi
    stop_reason: end_turn
    stop_sequence: null
    usage:
      input_tokens: 3
      output_tokens: 5
  metadata:
    recorded_at: "2026-12-30T03:23:37+00:00"
    sdk_version: anthropic==2.25.0
    api_version: "2026-10-21"
    latency_ms: 5
metadata: {function_name: calls.run}
