cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:c8cfb1393fdd27b613a7b9a16acf14d5cf80d67af809b67dec050677cb4cab57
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
        My parcel is two weeks late. Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:21:48.266678601Z"
    message:
      role: assistant
      content: |-
        {
        "action": "replace"
        }
    done: true
    done_reason: stop
    total_duration: 7096839151
    load_duration: 48408784
    prompt_eval_count: 44
    prompt_eval_duration: 1144141960
    eval_count: 16
    eval_duration: 5743103321
  metadata:
    recorded_at: "2026-12-27T13:21:48+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 7098
metadata: {function_name: support.handle}
