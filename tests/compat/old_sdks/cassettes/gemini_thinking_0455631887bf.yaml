cassette_version: 2
provider: gemini
request:
  fingerprint: sha256:0455631887bfffb8d74a652efe3238c21c1ed559e5f8f53e1e8ec638fbf9b67a
  url: POST localhost/v1/models/gemini-test:generateContent
  normalized:
    contents:
    - parts:
      - text: What is the weather in Oslo?
      role: user
    generationConfig:
      thinkingConfig:
        thinkingBudget: 0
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
    recorded_at: "2026-12-25T19:22:10+00:00"
    sdk_version: google-genai==1.30.0
    api_version: v1beta
    latency_ms: 7
metadata: {function_name: calls.record}
