cassette_version: 3
provider: bedrock
request:
  fingerprint: sha256:d34b069f08e5d1b8feda4daed43d11d8c8bac8ab7649e3c927e4b6a8b783ba01
  url: |-
    POST localhost/model/us.anthropic.claude-sonnet-4-5-20250929-v1:0/converse-stream
  normalized:
    messages:
    - role: user
      content:
      - text: Rain?
responses:
- stream:
    framing: aws
    text:
      text: It rains.
    events:
    - event: messageStart
      data:
        role: assistant
    - event: contentBlockDelta
      data:
        contentBlockIndex: 0
        delta:
          text: $text
      times: 2
    - event: contentBlockStop
      data:
        contentBlockIndex: 0
    - event: messageStop
      data:
        stopReason: end_turn
    - event: metadata
      data:
        usage:
          inputTokens: 11
          outputTokens: 7
          totalTokens: 18
        metrics:
          latencyMs: 5
    cuts:
      text: "3 6"
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: botocore==1.44.23
    latency_ms: 4
    first_chunk_ms: 3
metadata: {function_name: calls.run}
