cassette_version: 2
provider: openai
request:
  fingerprint: sha256:1648ce297387ca732f735e46f4d00bfd9c25ab61085a887d3521e53ab2fe9e34
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: system
      content: Be brief.
    - role: user
      content: a
    response_format:
      type: json_schema
      json_schema:
        name: answer
        schema:
          type: object
          properties:
            reasoning:
              type: string
            text:
              type: string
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
        content: '{"text": "Answer 13 to a"}'
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-26T19:30:09+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 4
metadata: {function_name: calls.run}
