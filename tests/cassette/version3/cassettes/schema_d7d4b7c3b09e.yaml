cassette_version: 3
provider: openai
request:
  fingerprint: sha256:d7d4b7c3b09ed5dc2b4658704d8a5131cc97980a9c26c00e6861b6071e20a6f8
  url: POST localhost/v1/chat/completions
  continues: sha256:47b73b1a9d0110a465455a879b79a50d4e9c133670a6a09a7670808cd255c9e1
  normalized:
    messages:
    - role: assistant
      content: '{"text": "Answer 1 to a"}'
    - role: user
      content: b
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
        content: '{"text": "Answer 2 to b"}'
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:37+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 3
metadata: {function_name: calls.run}
