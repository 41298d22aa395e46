cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:a95b6efc301dd89b1092008c314ffa14f67e7eb77e625d4d72f6ccf733edb793
  url: POST localhost/api/chat
  normalized:
    model: smol
    options:
      temperature: 0
      num_predict: 200
    format:
      properties:
        action:
          enum:
          - answer
          - refund
          - replace
          - escalate
          title: Action
          type: string
      required:
      - action
      title: Triage
      type: object
    messages:
    - role: system
      content: You work in the support team of a tea shop. Never promise a refund.
    - role: user
      content: |-
        My parcel is two weeks late. Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:24:07.142719113Z"
    message:
      role: assistant
      content: |-
        {
        "action": "replace"
        }
    done: true
    done_reason: stop
    total_duration: 5431476428
    load_duration: 100125223
    prompt_eval_count: 49
    prompt_eval_duration: 819002059
    eval_count: 16
    eval_duration: 4364105349
  metadata:
    recorded_at: "2026-12-27T13:24:07+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 5433
metadata: {function_name: support.handle}
