cassette_version: 4
provider: openai
request:
  fingerprint: sha256:7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f7f
  url: POST api.openai.com/v1/chat/completions
  normalized:
    messages:
    - role: user
      content: Rain?
    model: gpt-4o
responses:
- headers:
    x-request-id: req_1
  body:
    text: |
      Take an umbrella.

      - It is 4 °C.
    trailing: "a hard break  \n\
      \u0020indented"
    arguments: '{"city":"Oslo"}'
    exact:
    - "no"
    - "1.10"
    - "2024-01-01"
    - "a\r\n\
      b"
    - "\u0000"
    - 1.0e-07
    - -0.0
    - 100000000000000000000
    - null
    vectors:
    - [0.5, -1.0e-09]
    - []
    "on": {}
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- status: 429
  headers:
    retry-after: "2"
  body:
    error:
      message: Slow down.
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- status: 502
  headers:
    content-type: text/html
  text: |
    <h1>Bad gateway</h1>
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- headers:
    content-type: audio/mpeg
  file: "4eff6a06e585.mp3"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
- error: timeout
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
metadata: {function_name: ask}
