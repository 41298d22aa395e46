cassette_version: 3
provider: openai
request:
  fingerprint: sha256:8b7c388f01a499d1f4031b6d4724d46384ecbbd68192203f5ffb5e329ab7da4b
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: '{"authorization": "approved"}'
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
        content: 'Answer 1 to {"authorization": "approved"}'
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:37+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 7
metadata: {function_name: calls.run}
