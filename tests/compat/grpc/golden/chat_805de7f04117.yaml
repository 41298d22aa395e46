cassette_version: 4
provider: xai
request:
  fingerprint: sha256:805de7f041174457d1ac0a2c1c3576148ffd4276266cb4706719d1f16dac3944
  url: POST localhost/xai_api.Chat/GetCompletionChunk
  normalized:
    messages:
    - content:
      - text: Be brief.
      role: ROLE_SYSTEM
    - content:
      - text: Weather?
      role: ROLE_USER
    model: grok-3
    n: 1
responses:
- headers:
    content-type: text/event-stream; charset=utf-8
    x-request-id: req-7
  stream:
    text:
      content: It rains.
    events:
    - data:
        model: grok-3
        outputs:
        - delta:
            content: $content
            role: ROLE_ASSISTANT
      times: 2
    - data:
        model: grok-3
        outputs:
        - delta:
            role: ROLE_ASSISTANT
          finish_reason: REASON_STOP
        usage:
          completion_tokens: 4
          prompt_tokens: 10
          reasoning_tokens: 6
          total_tokens: 20
    cuts:
      content: "3 6"
  metadata:
    recorded_at: "2026-12-30T05:36:40+00:00"
    sdk_version: grpcio==1.86.1
    latency_ms: 27
    first_chunk_ms: 16
    digest: a4088a6d1
metadata: {function_name: support.runs.recording.recording, program: pytest}
