cassette_version: 2
provider: gemini
request:
  fingerprint: sha256:e8ee26da6e46a796321b46a16ecf410453543fa0de08e945a9ca9a32e9f54a72
  url: POST localhost/v1/models/gemini-test:streamGenerateContent?alt=sse
  normalized:
    contents:
    - parts:
      - text: What is the weather in Oslo?
      role: user
responses:
- stream:
    text:
      text: It is raining in Oslo.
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
      times: 4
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
      text: "3 3 8 3 5"
  metadata:
    recorded_at: "2026-12-25T19:22:10+00:00"
    sdk_version: google-genai==1.30.0
    api_version: v1beta
    latency_ms: 6
    first_chunk_ms: 3
metadata: {function_name: calls.record}
