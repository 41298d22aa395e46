cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:8fd87fd68b68b5b1b432cf7c7a20a3ce858c070166361e4d22bfeb83dcb1ee2b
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
        I was charged twice for one order. Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:21:02.163821277Z"
    message:
      role: assistant
      content: |-
        {
        "action": "replace"
        }
    done: true
    done_reason: stop
    total_duration: 8857303723
    load_duration: 30878992
    prompt_eval_count: 45
    prompt_eval_duration: 3161177598
    eval_count: 14
    eval_duration: 5528743154
  metadata:
    recorded_at: "2026-12-27T13:21:02+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 8866
metadata: {function_name: support.handle}
