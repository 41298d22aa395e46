cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:ceabca0d8d601a0e0a2b6bdf78670d7d5c667697d8c09c54b2b6303333ecae3f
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
        My teapot arrived in pieces. Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:22:54.798521247Z"
    message:
      role: assistant
      content: '{ "action": "replace" }'
    done: true
    done_reason: stop
    total_duration: 14071799494
    load_duration: 87923044
    prompt_eval_count: 50
    prompt_eval_duration: 6933110792
    eval_count: 12
    eval_duration: 6902513858
  metadata:
    recorded_at: "2026-12-27T13:22:54+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 14088
metadata: {function_name: support.handle}
