cassette_version: 3
provider: gemini
request:
  fingerprint: sha256:586b1b65d0184cc44e0d2e72f1177f961a05e78dbff2ae69087784860ae44234
  url: POST localhost/v1/models/gemini-test:generateContent
  normalized:
    contents:
    - parts:
      - text: Hi
      role: user
responses:
- body:
    candidates:
    - content:
        role: model
        parts:
        - text: Answer 5 to Hi
      finishReason: STOP
    usageMetadata:
      promptTokenCount: 3
      candidatesTokenCount: 5
      totalTokenCount: 8
    modelVersion: gemini-test
  metadata:
    recorded_at: "2026-12-30T03:23:37+00:00"
    sdk_version: google-genai==3.12.0
    api_version: v1
    latency_ms: 12
metadata: {function_name: calls.run}
