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
        text: "tea: batch 772d2e17354f4dde86798683bc866ddb"
  metadata:
    recorded_at: "2026-12-30T03:22:52+00:00"
    latency_ms: 1
- body:
    returned:
      content:
      - type: text
        text: "tea: batch 757dbf740d674465804d4be0d4d747af"
  metadata:
    recorded_at: "2026-12-30T03:22:52+00:00"
    latency_ms: 6
metadata: {function_name: conftest.tape.tape}
