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
    framing: aws
    text:
      text: |-
        Take an umbrella.
        It is 4 °C.
    events:
    - event: messageStart
      data:
        p: $p
        role: assistant
    - event: contentBlockDelta
      data:
        contentBlockIndex: 0
        delta:
          text: $text
        p: $p
      times: 7
    - exception: throttlingException
      data:
        message: Slow down.
    cuts:
      text: "4 3 9 2 2 3 6"
    padding:
      p: "7 0..6"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- stream:
    framing: aws
    text:
      text: |-
        Take an umbrella.
        It is 4 °C.
    events:
    - event: chunk
      data:
        bytes:
          type: d
          delta:
            text: $text
        p: $p
      times: 7
    cuts:
      text: "4 3 9 2 2 3 6"
    padding:
      p: "4*7"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- stream:
    framing: aws
    text:
      generation: |-
        Take an umbrella.
        It is 4 °C.
    events:
    - event: chunk
      data:
        bytes:
          generation: $generation
      spelling: python
      times: 7
    cuts:
      generation: "4 3 9 2 2 3 6"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- stream:
    framing: aws
    text:
      bytes: |-
        Take an umbrella.
        It is 4 °C.
    events:
    - event: trace
      data:
        trace:
          rationale:
            text: Look outside.
    - event: chunk
      data:
        bytes: $bytes
      times: 7
    - headers:
        ":message-type": error
        ":error-code": Broken
      data: ""
    cuts:
      bytes: "4 3 9 2 2 3 6"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
metadata: {function_name: ask}
