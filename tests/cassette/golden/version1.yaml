cassette_version: 1
provider: openai
request:
  fingerprint: sha256:7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f
  normalized:
    model: gpt-4o
response:
  raw:
    id: 1e5
    text: 'Take an umbrella: it rains

      all day.'
metadata:
  recorded_at: '2026-01-02T03:04:05+00:00'
  sdk_version: openai==1.100.0
  latency_ms: 5
  function_name: app__ask
