cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:ce0f1e1788f02cc8b43a71e1b055e16b3eaf84e567d9c3c1f93eaf88751e124b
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
        My teapot arrived in pieces. Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:20:41.328456485Z"
    message:
      role: assistant
      content: |-
        {
        "action": "replace"
        }
    done: true
    done_reason: stop
    total_duration: 11566394914
    load_duration: 3301940956
    prompt_eval_count: 45
    prompt_eval_duration: 731442953
    eval_count: 17
    eval_duration: 7257944009
  metadata:
    recorded_at: "2026-12-27T13:20:41+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 11571
metadata: {function_name: support.handle}
