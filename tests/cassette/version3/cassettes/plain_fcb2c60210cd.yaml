cassette_version: 3
provider: openai
request:
  fingerprint: sha256:fcb2c60210cd05098cff3942ef262562918744683e1f5bc7d4b2e130c67d83f5
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    stream: true
    messages:
    - role: user
      content: Hi
responses:
- stream:
    text:
      content: Answer 2 to Hi
    events:
    - data:
        id: chatcmpl-1
        object: chat.completion.chunk
        created: 1
        model: gpt-test
        choices:
        - index: 0
          delta:
            role: assistant
            content: $content
          finish_reason: null
    - data:
        id: chatcmpl-1
        object: chat.completion.chunk
        created: 1
        model: gpt-test
        choices:
        - index: 0
          delta:
            content: $content
          finish_reason: null
      times: 3
    - data:
        id: chatcmpl-1
        object: chat.completion.chunk
        created: 1
        model: gpt-test
        choices:
        - index: 0
          delta: {}
          finish_reason: stop
    - data: "[DONE]"
    cuts:
      content: "7 2 3 2"
  metadata:
    recorded_at: "2026-12-30T03:23:25+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 19
    first_chunk_ms: 7
metadata: {function_name: calls.run}
