cassette_version: 3
provider: mcp
request:
  fingerprint: sha256:7325bb3c56866ea473ed413135deef24661da0380196b2b762def696fe22fecc
  url: TOOL /shop.py/initialize
  normalized:
    arguments:
      protocolVersion: "2025-11-25"
      capabilities: {}
responses:
- body:
    returned:
      protocolVersion: "2025-11-25"
      serverInfo:
        name: shop
        version: "1"
      capabilities:
        tools: {}
  metadata:
    recorded_at: "2026-12-30T03:23:45+00:00"
    latency_ms: 33
metadata: {function_name: conftest.tape.tape}
