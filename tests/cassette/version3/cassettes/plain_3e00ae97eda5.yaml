cassette_version: 3
provider: gemini
request:
  fingerprint: sha256:3e00ae97eda5ee4e3417f31efd471a45df79f7c329a65e3bc273188b3cf91055
  url: POST localhost/v1/models/gemini-test:streamGenerateContent?alt=sse
  normalized:
    contents:
    - parts:
      - text: Hi
      role: user
responses:
- stream:
    text:
      text: Answer 6 to Hi
    events:
    - data:
        candidates:
        - content:
            role: model
            parts:
            - text: $text
        usageMetadata:
          promptTokenCount: 3
          candidatesTokenCount: 5
          totalTokenCount: 8
        modelVersion: gemini-test
      times: 3
    - data:
        candidates:
        - content:
            role: model
            parts:
            - text: $text
          finishReason: STOP
        usageMetadata:
          promptTokenCount: 3
          candidatesTokenCount: 5
          totalTokenCount: 8
        modelVersion: gemini-test
    cuts:
      text: "7 2 3 2"
  metadata:
    recorded_at: "2026-12-30T03:23:37+00:00"
    sdk_version: google-genai==3.12.0
    api_version: v1
    latency_ms: 10
    first_chunk_ms: 8
metadata: {function_name: calls.run}
