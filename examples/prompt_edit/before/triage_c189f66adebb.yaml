cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:c189f66adebb1a34fcbf8e6d29b3cf9759204781d0505684d33eda1cfe98fe2d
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
        I want my money back, the tea is stale. Choose the action: answer, refund, replace or escalate.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:22:02.846767655Z"
    message:
      role: assistant
      content: |-
        {
        "action": "replace"
        }
    done: true
    done_reason: stop
    total_duration: 4757099513
    load_duration: 54933050
    prompt_eval_count: 49
    prompt_eval_duration: 927616242
    eval_count: 17
    eval_duration: 3579125047
  metadata:
    recorded_at: "2026-12-27T13:22:02+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 4762
metadata: {function_name: support.handle}
