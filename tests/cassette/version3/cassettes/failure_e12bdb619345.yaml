cassette_version: 3
provider: openai
request:
  fingerprint: sha256:e12bdb61934520ff718fcb5397ff91003179a413c834a619bed3a53c9316a770
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: Hi
responses:
- status: 404
  headers:
    retry-after-ms: "1"
  body:
    error:
      code: 404
      message: No such model.
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 7
metadata: {function_name: calls.run}
