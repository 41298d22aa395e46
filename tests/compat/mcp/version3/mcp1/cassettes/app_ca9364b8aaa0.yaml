cassette_version: 3
provider: mcp
request:
  fingerprint: sha256:ca9364b8aaa0b69492d1917e66eb7f21bdc5f03d15b0292034d80363862ef721
  url: TOOL /shop.py/tools/call/stock
  normalized:
    arguments:
      item: tea
responses:
- body:
    returned:
      content:
      - type: text
        text: "tea: batch f49742cce2334dc0a102c3a4d87d2dec"
  metadata:
    recorded_at: "2026-12-30T03:23:45+00:00"
    latency_ms: 1
- body:
    returned:
      content:
      - type: text
        text: "tea: batch 6c2ccf0dc7bf4f6c931f2e48743977bf"
  metadata:
    recorded_at: "2026-12-30T03:23:45+00:00"
    latency_ms: 1
metadata: {function_name: conftest.tape.tape}
