cassette_version: 3
provider: openai
request:
  fingerprint: sha256:f4f62e1f9b1c526a3c2c6d2cbdc9b53251b612a7e236314505aebccdf2351fe6
  exact: sha256:c6dab20b804cf375e2e357107df35eb0a25f40e9388342e9bca27419e6047301
  rules:
    mask:
    - uuid
  echoes:
    "«1:uuid»": "8f14e45f-ceea-467f-a0e6-0123456789ab"
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: Find 8f14e45f-ceea-467f-a0e6-0123456789ab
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
        content: Answer 1 to Find 8f14e45f-ceea-467f-a0e6-0123456789ab
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 5
metadata: {function_name: calls.run}
