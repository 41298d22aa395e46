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
- body:
    model: m
    embeddings:
      float:
      - $vector:0 (512 numbers)
      - $vector:1 (512 numbers)
      - $vector:2 (512 numbers)
      - $vector:3 (512 numbers)
      - $vector:4 (512 numbers)
      - $vector:5 (512 numbers)
      - $vector:6 (512 numbers)
      - $vector:7 (512 numbers)
      - $vector:8 (512 numbers)
      - $vector:9 (512 numbers)
      int8:
      - $vector:10 (512 numbers)
      base64:
      - $vector:11 (1536 bytes in base64)
  files:
  - "48f5836285d6.vec"
  metadata:
    recorded_at: "2026-01-02T03:04:05+00:00"
metadata: {function_name: ask}
