cassette_version: 2
provider: openai
request:
  fingerprint: sha256:c50f839d71fd7a1d0334e8a42920dc339ec27b25dcfdb869e2e896ae1a5f7247
  url: POST localhost/v1/chat/completions
  normalized:
    messages:
    - role: user
      content: What is the weather in Oslo?
    model: gpt-test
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
        content: It is raining in Oslo.
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-25T19:22:09+00:00"
    sdk_version: openai==1.100.0
    api_version: v1
    latency_ms: 12
metadata: {function_name: calls.record}
