cassette_version: 3
provider: openai
request:
  fingerprint: sha256:3ecfa545f9752be056e2dd55d11b3908a0a3015773d7ddbaa68d2220510fc6a2
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: '{"ssn": "[REDACTED]"}'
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
        content: 'Answer 1 to {"ssn": "[REDACTED:ssn]"}'
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 6
metadata: {function_name: calls.run}
