cassette_version: 3
provider: tool
request:
  fingerprint: sha256:b120125bb87a55f43b7d511178136e19999567beadfa04cf52d8e7d37acac7ba
  url: TOOL /open+a/file%3F
  normalized:
    arguments:
      path: a.txt
responses:
- status: 422
  body:
    raised:
      py/class: FileNotFoundError
      py/args:
      - 2
      - No such file
      py/attributes:
        errno: 2
        strerror: No such file
        filename: a.txt
  metadata:
    recorded_at: "2026-12-27T12:41:21+00:00"
    latency_ms: 8
metadata: {function_name: "__main__.module"}
