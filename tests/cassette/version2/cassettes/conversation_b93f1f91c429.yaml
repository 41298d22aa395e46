cassette_version: 2
provider: openai
request:
  fingerprint: sha256:b93f1f91c429d2e97572c82a42a6a9b281ca545b9defd5076dd4399304e19e9b
  url: POST localhost/v1/chat/completions
  continues: sha256:61f908fdbc079ec04781635a336840835523c48ee59b0ee655c76b66bd2da78f
  normalized:
    messages:
    - role: assistant
      content: Answer 9 to a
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
        content: Answer 10 to b
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-26T19:30:09+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 3
metadata: {function_name: calls.run}
