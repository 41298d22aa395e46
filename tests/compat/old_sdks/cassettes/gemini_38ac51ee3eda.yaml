cassette_version: 2
provider: gemini
request:
  fingerprint: sha256:38ac51ee3eda0c8cdd0e0b4518d3d72640c7105fd0bfe8e549911afacdbc2a8e
  url: POST localhost/v1/models/gemini-test:generateContent
  normalized:
    contents:
    - parts:
      - text: What is the weather in Oslo?
      role: user
responses:
- body:
    candidates:
    - content:
        role: model
        parts:
        - text: It is raining in Oslo.
      finishReason: STOP
    usageMetadata:
      promptTokenCount: 3
      candidatesTokenCount: 5
      totalTokenCount: 8
    modelVersion: gemini-test
  metadata:
    recorded_at: "2026-12-25T19:22:09+00:00"
    sdk_version: google-genai==1.30.0
    api_version: v1beta
    latency_ms: 7
metadata: {function_name: calls.record}
