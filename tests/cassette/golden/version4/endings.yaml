cassette_version: 4
provider: openai
request:
  fingerprint: sha256:7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f
  url: POST api.openai.com/v1/chat/completions
  normalized:
    messages:
    - role: user
      content: Rain?
    model: gpt-4o
responses:
- stream:
    text:
      content: Take
    events:
    - data:
        id: chatcmpl-1
        object: chat.completion.chunk
        model: gpt-4o
        choices:
        - index: 0
          delta:
            content: $content
          logprobs: null
          finish_reason: null
    cuts:
      content: "4"
  cut: true
  exception:
    type: ReadError
    message: Reset.
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- stream:
    events:
    - event: session.idle
      data:
        type: session.idle
  left: reading
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- stream:
    events:
    - event: session.idle
      data:
        type: session.idle
  left: waiting
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- error: connection
  exception:
    type: ConnectError
    message: Refused.
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- headers:
    content-type: application/json
  text: |
    { "a" : 1.50 }
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
metadata: {function_name: ask}
