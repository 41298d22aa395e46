cassette_version: 2
provider: gemini
request:
  fingerprint: sha256:be017723abcbd60c0109eb687ae851e54ed43878706c4b6d66827709f974e3bd
  url: POST localhost/v1/models/gemini-test:generateContent
  normalized:
    contents:
    - parts:
      - text: What is the weather in Oslo?
      role: user
    systemInstruction:
      parts:
      - text: Be brief.
      role: user
    generationConfig:
      maxOutputTokens: 99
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
    latency_ms: 4
metadata: {function_name: calls.record}
