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
    framing: lines
    text:
      content: |-
        <b>Take an umbrella.
        It is 4 °C.
    events:
    - data:
        model: smol
        message:
          content: $content
        done: false
      spelling: go
      times: 8
    - data:
        model: smol
        message:
          content: ""
        done: true
      spelling: go
    cuts:
      content: "3 4 3 9 2 2 3 6"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- headers:
    content-type: application/stream+json
  stream:
    framing: lines
    text:
      text: |-
        Take an umbrella.
        It is 4 °C.
    events:
    - data:
        event_type: text-generation
        text: $text
      times: 7
    - data: ""
    - data: '{"score":1.50}'
    - data:
        event_type: stream-end
        response:
          text: $text.all
      after: ""
    cuts:
      text: "4 3 9 2 2 3 6"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
metadata: {function_name: ask}
