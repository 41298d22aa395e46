cassette_version: 3
provider: mcp
request:
  fingerprint: sha256:3812daa6102a06b532f7ec4c88d3945efe20483b381e1d337686db053c65952e
  url: TOOL /shop.py/tools/call/unknown
  normalized:
    arguments: {}
responses:
- status: 422
  body:
    raised:
      code: -32602
      message: No tool unknown
      data:
        n: 1
  metadata:
    recorded_at: "2026-12-30T03:23:45+00:00"
    latency_ms: 4
metadata: {function_name: conftest.tape.tape}
