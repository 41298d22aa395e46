cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:c943b850fd3b2aa8e2fde2ea4047b310d1e591e1a90f99623913ccd73816dba2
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
        I was charged twice for one order. Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:23:18.164242808Z"
    message:
      role: assistant
      content: |-
        {
        "action": "replace"
        }
    done: true
    done_reason: stop
    total_duration: 13093774437
    load_duration: 95756866
    prompt_eval_count: 50
    prompt_eval_duration: 5203894528
    eval_count: 17
    eval_duration: 7628726277
  metadata:
    recorded_at: "2026-12-27T13:23:18+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 13097
metadata: {function_name: support.handle}
