cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:ea5ac88e385f15dda79395f0e073389b0ea71418f415b835f2aeb918bb7e0aef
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
        How long should I steep oolong? Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:24:39.941737298Z"
    message:
      role: assistant
      content: |-
        {
        "action": "refund"
        }
    done: true
    done_reason: stop
    total_duration: 535635070
    load_duration: 27629428
    prompt_eval_count: 51
    prompt_eval_duration: 88336170
    eval_count: 15
    eval_duration: 349973611
  metadata:
    recorded_at: "2026-12-27T13:24:39+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 537
metadata: {function_name: support.handle}
