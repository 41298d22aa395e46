cassette_version: 3
provider: tool
request:
  fingerprint: sha256:099ad5e0ef05dbb7068ee4910aeda439c51d15e00330670a5b6c24158389b33d
  url: TOOL /find_order
  normalized:
    arguments:
      number: none
      sort: {}
responses:
- status: 422
  body:
    raised:
      py/class: KeyError
      py/args:
      - none
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    latency_ms: 3
metadata: {function_name: calls.run}
