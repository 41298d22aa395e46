cassette_version: 2
provider: openai
request:
  fingerprint: sha256:5d70ec5fd7caf030532e3e1ad6c61c05028c6dc07ec5d93cfd30dd889c7f077d
  url: POST localhost/v1/chat/completions
  continues: sha256:1648ce297387ca732f735e46f4d00bfd9c25ab61085a887d3521e53ab2fe9e34
  normalized:
    messages:
    - role: assistant
      content: '{"text": "Answer 13 to a"}'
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
        content: '{"text": "Answer 14 to b"}'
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
