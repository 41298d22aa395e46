cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:5438bd76cd77f8f8f560a5764900a07d798bf3c306c05a019a5f7d6af09039b7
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
        Do you sell green tea from Japan? Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:21:27.66040005Z"
    message:
      role: assistant
      content: |-
        {
          "action": "answer"
        }
    done: true
    done_reason: stop
    total_duration: 12964389340
    load_duration: 81067899
    prompt_eval_count: 45
    prompt_eval_duration: 2034974430
    eval_count: 11
    eval_duration: 10721811607
  metadata:
    recorded_at: "2026-12-27T13:21:27+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 12967
metadata: {function_name: support.handle}
