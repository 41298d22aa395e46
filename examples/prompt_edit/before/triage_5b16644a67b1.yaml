cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:5b16644a67b1ba882517e30d2495dd3d715d8543c98e25f3b8ea2c5d53bc0b7f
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
      content: You work in the support team of a tea shop.
    - role: user
      content: |-
        How long should I steep oolong? Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:22:20.494578537Z"
    message:
      role: assistant
      content: |-
        {
        "action": "refund"
        }
    done: true
    done_reason: stop
    total_duration: 6956072537
    load_duration: 61356124
    prompt_eval_count: 46
    prompt_eval_duration: 713009164
    eval_count: 12
    eval_duration: 6047547787
  metadata:
    recorded_at: "2026-12-27T13:22:20+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 6958
metadata: {function_name: support.handle}
