cassette_version: 3
provider: mcp
request:
  fingerprint: sha256:6e5383c76d8a31e87e3abf536044d143e536ed0f8fcc5ea36440433b581ea276
  url: TOOL /shop.py/tools/list
  normalized:
    arguments: {}
responses:
- body:
    returned:
      tools:
      - name: stock
        inputSchema:
          type: object
  metadata:
    recorded_at: "2026-12-30T03:22:52+00:00"
    latency_ms: 12
metadata: {function_name: conftest.tape.tape}
