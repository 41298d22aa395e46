cassette_version: 2
provider: openai
request:
  fingerprint: sha256:2e9d3b0910f00d7ee76d42caf61471f2fd715b9f3b11039b3c62f5719b7b28d6
  url: POST localhost/v1/chat/completions
  normalized:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    stream: true
    messages:
    - role: user
      content: What is the largest planet in the solar system?
    max_tokens: 100
responses:
- headers:
    x-request-id: "76892c66-42d8-4f0b-a1ec-b73b6e6df900"
  stream:
    text:
      content: |-
        The largest planet in the solar system is Jupiter, which is approximately 142,984 kilometers in diameter.
    events:
    - data:
        id: "76892c66-42d8-4f0b-a1ec-b73b6e6df900"
        choices:
        - delta:
            role: assistant
          index: 0
        created: 1798225718
        model: HuggingFaceTB/SmolLM2-135M-Instruct@main
        object: chat.completion.chunk
        system_fingerprint: ""
    - data:
        id: "76892c66-42d8-4f0b-a1ec-b73b6e6df900"
        choices:
        - delta:
            content: $content
          index: 0
        created: 1798225718
        model: HuggingFaceTB/SmolLM2-135M-Instruct@main
        object: chat.completion.chunk
        system_fingerprint: ""
      times: 25
    - data:
        id: "76892c66-42d8-4f0b-a1ec-b73b6e6df900"
        choices:
        - delta: {}
          index: 0
          finish_reason: stop
        created: 1798225718
        model: HuggingFaceTB/SmolLM2-135M-Instruct@main
        object: chat.completion.chunk
        system_fingerprint: ""
    cuts:
      content: "3 8 7 3 4 6 7 3 8 1 6 3 14 1*8 11 3 9 1"
  metadata:
    recorded_at: "2026-12-25T19:08:46+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 7971
    first_chunk_ms: 45
metadata: {function_name: quickstart.ask_streamed}
