cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:9e3517647818ed2e24560cc2985a94dbe38b2dd0a933abe26b02fc2465bd1c7c
  url: POST localhost/api/chat
  normalized:
    model: smol
    options:
      temperature: 0
      num_predict: 200
    messages:
    - role: system
      content: You work in the support team of a tea shop.
    - role: user
      content: My parcel is two weeks late. Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:21:58.070908346Z"
    message:
      role: assistant
      content: |-
        "We apologize for the inconvenience and will be in touch with you shortly to confirm our status on your order."
    done: true
    done_reason: stop
    total_duration: 9794149308
    load_duration: 48854879
    prompt_eval_count: 41
    prompt_eval_duration: 2953471126
    eval_count: 23
    eval_duration: 6780843095
  metadata:
    recorded_at: "2026-12-27T13:21:58+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 9799
metadata: {function_name: support.handle}
