cassette_version: 2
provider: openai
request:
  fingerprint: sha256:d8baee3407d9c3681343ddf7bd7b15a4528567eb0ed1c89d5af363b46634f72e
  url: POST localhost/v1/chat/completions
  normalized:
    messages:
    - role: user
      content: What is the weather in Oslo?
    model: gpt-test
    stream: true
responses:
- stream:
    text:
      content: It is raining in Oslo.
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
      times: 4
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
      content: "3 3 8 3 5"
  metadata:
    recorded_at: "2026-12-25T19:22:09+00:00"
    sdk_version: openai==1.100.0
    api_version: v1
    latency_ms: 16
    first_chunk_ms: 5
metadata: {function_name: calls.record}
