cassette_version: 4
provider: xai
request:
  fingerprint: sha256:81ddd80e076046e54e8675e9bba07b1654f243cfd04df9130818bd56615308f7
  url: POST localhost/xai_api.Chat/GetCompletionChunk
  normalized:
    messages:
    - content:
      - text: Be brief.
      role: ROLE_SYSTEM
    - content:
      - text: And?
      role: ROLE_USER
    model: grok-3
    n: 1
responses:
- headers:
    content-type: text/event-stream; charset=utf-8
    x-request-id: req-7
  stream:
    text:
      content: "It "
    events:
    - data:
        model: grok-3
        outputs:
        - delta:
            content: $content
            role: ROLE_ASSISTANT
    - data:
        error:
          code: 404
          status: NOT_FOUND
          message: No such.
          trailers:
            trace-bin: "%FF%00"
    cuts:
      content: "3"
  metadata:
    recorded_at: "2026-12-30T05:36:40+00:00"
    sdk_version: grpcio==1.86.1
    latency_ms: 11
    first_chunk_ms: 9
    ask_again: true
    digest: a7ae573d7
metadata: {function_name: support.runs.recording.recording, program: pytest}
