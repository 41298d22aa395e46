cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:661f73cf138f999904ccb412b7504173290c24b301ad5b128e2d58f764d88ebc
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
        Do you sell green tea from Japan? Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:23:28.672545015Z"
    message:
      role: assistant
      content: |-
        {
          "action": "answer"
        }
    done: true
    done_reason: stop
    total_duration: 5013215610
    load_duration: 71421549
    prompt_eval_count: 50
    prompt_eval_duration: 338020542
    eval_count: 11
    eval_duration: 4519613676
  metadata:
    recorded_at: "2026-12-27T13:23:28+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 5017
metadata: {function_name: support.handle}
