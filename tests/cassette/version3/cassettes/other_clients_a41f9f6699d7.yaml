cassette_version: 3
provider: openai
request:
  fingerprint: sha256:a41f9f6699d7ec170f0f13bf0be53f34be1469bcfbadaa3c0cd5a9915a8ff858
  url: POST localhost/v1/chat/completions
  normalized: |-
    <llmtape:file 93 bytes sha256:1184ad6f26635eed60e88aa76b8c15e85f2d94396be24e6603d8ae05b66e2dad>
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
        content: Packed
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: urllib3==2.8.1
    api_version: v1
    latency_ms: 4
metadata: {function_name: calls.run}
