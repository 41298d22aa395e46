cassette_version: 3
provider: openai
request:
  fingerprint: sha256:614d81d8426d33e2c08063fa831142bb6852c235d1f29218e9c2adff2ceb0493
  exact: sha256:df0782f5ce9d1fd16493251e9b7ff4624693b01573e9d3227668ad49928b3376
  rules:
    mask:
    - datetime
    - uuid
  echoes:
    "«1:datetime»": "2026-01-02T10:00:00"
    "«1:uuid»": "8f14e45f-ceea-467f-a0e6-0123456789ab"
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: |-
        From 2026-01-02T10:00:00 to 2026-01-02T10:00:00: 8f14e45f-ceea-467f-a0e6-0123456789ab
responses:
- body:
    id: chatcmpl-1
    object: chat.completion
    created: 1
    model: gpt-test
    choices:
    - index: 0
      message:
        role: assistant
        content: |-
          Answer 1 to From 2026-01-02T10:00:00 to 2026-01-02T10:00:00: 8f14e45f-ceea-467f-a0e6-0123456789ab
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 3
metadata: {function_name: calls.run}
