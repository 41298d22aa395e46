cassette_version: 2
provider: gemini
request:
  fingerprint: sha256:eebac227a3865c69db8590aecea5e24be7875cafc5fc4735f8d685a6894f292c
  url: POST localhost/v1/models/m:generateContent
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
    recorded_at: "2026-12-25T19:22:10+00:00"
    sdk_version: google-genai==1.30.0
    api_version: v1beta
    latency_ms: 6
metadata: {function_name: calls.record}
