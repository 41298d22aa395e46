cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:8339d762aee0b86e24b430f088323e9750b25fa4ae2e51b8640ba0c2df9f083b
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
      content: I want my money back, the tea is stale. Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:22:13.527210556Z"
    message:
      role: assistant
      content: |-
        "We apologize for the inconvenience and kindly request that you return your purchase within 24 hours to ensure we can process your refund."
    done: true
    done_reason: stop
    total_duration: 10666003485
    load_duration: 47138870
    prompt_eval_count: 46
    prompt_eval_duration: 3206497095
    eval_count: 28
    eval_duration: 7396636561
  metadata:
    recorded_at: "2026-12-27T13:22:13+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 10668
metadata: {function_name: support.handle}
