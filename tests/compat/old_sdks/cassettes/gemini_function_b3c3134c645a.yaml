cassette_version: 2
provider: gemini
request:
  fingerprint: sha256:b3c3134c645abaa42f2c6b10b399838f083c1856402340e59d3ec7593792d704
  url: POST localhost/v1/models/gemini-test:generateContent
  normalized:
    contents:
    - parts:
      - text: What is the weather in Oslo?
      role: user
    tools:
    - functionDeclarations:
      - description: Look up the weather in a city.
        name: weather
        parameters:
          properties:
            city:
              type: STRING
          required:
          - city
          type: OBJECT
responses:
- body:
    candidates:
    - content:
        role: model
        parts:
        - functionCall:
            name: weather
            args:
              city: Oslo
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
