cassette_version: 3
provider: openai
request:
  fingerprint: sha256:97b020daa567ef6702b92143cd72a9360e19f70bc79c427b148b9e78633549bc
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: '{"authorization": "declined"}'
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
        content: 'Answer 2 to {"authorization": "declined"}'
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:37+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 3
metadata: {function_name: calls.run}
