cassette_version: 3
provider: bedrock
request:
  fingerprint: sha256:a1e3be4582a311ccc71b3a0085e2c03c8a04d7a9ec95dfa86b806ddba845b9b0
  url: |-
    POST localhost/model/arn:aws:bedrock::123456789012:application-inference-profile%2Fabc/converse
  normalized:
    messages:
    - role: user
      content:
      - text: Rain?
responses:
- body:
    output:
      message:
        role: assistant
        content:
        - text: Yes.
    stopReason: end_turn
    usage:
      inputTokens: 11
      outputTokens: 7
      totalTokens: 18
    metrics:
      latencyMs: 5
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: botocore==1.44.23
    latency_ms: 9
metadata: {function_name: calls.run}
