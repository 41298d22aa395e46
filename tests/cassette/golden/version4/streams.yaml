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
      content: |-
        Take an umbrella.
        It is 4 °C.
    events:
    - data:
        id: chatcmpl-1
        object: chat.completion.chunk
        model: gpt-4o
        choices:
        - index: 0
          delta:
            role: assistant
            content: $content
          logprobs: null
          finish_reason: null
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
        obfuscation: $obfuscation
      times: 7
    - data:
        id: chatcmpl-1
        object: chat.completion.chunk
        model: gpt-4o
        choices:
        - index: 0
          delta: {}
          logprobs: null
          finish_reason: stop
    - data: "[DONE]"
    cuts:
      content: "0 4 3 9 2 2 3 6"
    values:
      obfuscation: " x xy xyz  x xy"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- stream:
    text:
      delta: |-
        Take an umbrella.
        It is 4 °C.
    events:
    - event: delta
      data:
        type: delta
        delta: $delta
        sequence_number: $sequence_number
      turns: "4 1 3"
    - raw: ": keep-alive\n\n"
    - event: done
      data:
        type: done
        text: $delta.all
    cuts:
      delta: "4 3 9 2 2 3 6"
    numbers:
      sequence_number: "0..6"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- stream:
    text:
      text: Take an umbrella
    newline: "\r\n"
    events:
    - data:
        text: $text
        score: $score
      times: 3
    - before: "id: 7\r\n\
        data:"
      data:
        a: 1
    - raw: |
        {
          "error": {"code": 503}
        }
    cuts:
      text: "4 3 9"
    values:
      score: [2.0, 1.5, 4.5]
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
metadata: {function_name: ask}
