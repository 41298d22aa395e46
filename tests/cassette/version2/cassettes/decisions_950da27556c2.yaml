cassette_version: 2
provider: openai
request:
  fingerprint: sha256:950da27556c22dd5e8d87d023e6f57a58667efedf17c256c8213a05890640340
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: '{"authorization": "[REDACTED]"}'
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
        content: 'Answer 11 to {"authorization": "approved"}'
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
- body:
    id: chatcmpl-1
    object: chat.completion
    created: 1
    model: gpt-test
    choices:
    - index: 0
      message:
        role: assistant
        content: 'Answer 12 to {"authorization": "declined"}'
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
