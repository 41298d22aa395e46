cassette_version: 3
provider: tool
request:
  fingerprint: sha256:efece0f6e73d9698b4ea01bab2fa3005fdb5a8195ecd44fdd155c010791d276c
  url: TOOL /find_order
  normalized:
    arguments:
      number: A1
      sort:
        price: 1
        name: -1
responses:
- body:
    returned:
      py/tuple:
      - py/class: calls:Order
        number: A1
        placed:
          py/date: "2026-01-02"
      - py/base64: AP8=
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    latency_ms: 2
metadata: {function_name: calls.run}
