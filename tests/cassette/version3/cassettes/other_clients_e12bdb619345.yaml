cassette_version: 3
provider: openai
request:
  fingerprint: sha256:e12bdb61934520ff718fcb5397ff91003179a413c834a619bed3a53c9316a770
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: Hi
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
        content: Plain
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: urllib3==2.8.1
    api_version: v1
    latency_ms: 3
metadata: {function_name: calls.run}
