cassette_version: 2
provider: gemini
request:
  fingerprint: sha256:67a1f56b58dd09f9b57113321ac2429ed02daa583831742ba1ab03830e809e26
  url: POST localhost/v1/models/gemini-test:generateContent
  continues: sha256:b3c3134c645abaa42f2c6b10b399838f083c1856402340e59d3ec7593792d704
  normalized:
    contents:
    - parts:
      - functionCall:
          args:
            city: Oslo
          name: weather
      role: model
    - parts:
      - functionResponse:
          name: weather
          response:
            result: "Oslo: 4 °C, rain"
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
    latency_ms: 7
metadata: {function_name: calls.record}
