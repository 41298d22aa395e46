cassette_version: 3
provider: openai
request:
  fingerprint: sha256:7e4ba595b7bdeaf0091769e22cc9e54680072b81d2927f3986f44249a33fa69c
  url: POST localhost/v1/chat/completions
  continues: sha256:61f908fdbc079ec04781635a336840835523c48ee59b0ee655c76b66bd2da78f
  normalized:
    messages:
    - role: assistant
      content: Answer 1 to a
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
        content: Answer 2 to b
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:37+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 5
metadata: {function_name: calls.run}
