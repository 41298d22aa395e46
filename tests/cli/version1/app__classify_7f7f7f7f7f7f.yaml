# Handwritten, in the layout of llmtape 0.1.
cassette_version: 1
provider: openai
request:
  fingerprint: sha256:7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f
  normalized:
    messages:
    - content: Good film?
      role: user
    model: gpt-4o-mini
response:
  raw:
    choices:
    - index: 0
      message:
        content: A sample answer.
        role: assistant
    usage:
      completion_tokens: 5
      prompt_tokens: 3
      total_tokens: 8
metadata:
  recorded_at: '2020-01-02T03:04:05+00:00'
  sdk_version: openai==1.100.0
  latency_ms: 5
  function_name: app__classify
