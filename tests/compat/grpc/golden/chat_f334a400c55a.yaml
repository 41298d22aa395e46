cassette_version: 4
provider: xai
request:
  fingerprint: sha256:f334a400c55acc79db821447fd22f6724bb5cdd8665245bdd9e83c402e07f226
  url: POST localhost/xai_api.Chat/GetCompletion
  normalized:
    messages:
    - content:
      - text: Weather?
      role: ROLE_USER
    model: grok-3
    n: 1
    tools:
    - function:
        description: The weather.
        name: weather
        parameters:
          type: object
          properties:
            city: {}
responses:
- headers:
    x-request-id: req-7
  body:
    model: grok-3
    outputs:
    - finish_reason: REASON_STOP
      message:
        $unknown: "%92%06%04new%FF"
        content: It rains.
        role: ROLE_ASSISTANT
    usage:
      $unknown: "%98%06%07"
      completion_tokens: 4
      prompt_tokens: 10
      reasoning_tokens: 6
      total_tokens: 20
  metadata:
    recorded_at: "2026-12-30T05:36:40+00:00"
    sdk_version: grpcio==1.86.1
    latency_ms: 22
    digest: a9322b55b
metadata: {function_name: support.runs.recording.recording, program: pytest}
