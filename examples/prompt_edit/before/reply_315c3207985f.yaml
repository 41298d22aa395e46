cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:315c3207985f5b1d45a93e09e58c3c2706642099d8d7c7183ddad0bebabec0a9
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
      content: I was charged twice for one order. Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:21:14.683174214Z"
    message:
      role: assistant
      content: |-
        The customer should contact the store's customer service department immediately and provide proof of purchase, including the original receipt and any additional charges, to resolve the issue promptly.
    done: true
    done_reason: stop
    total_duration: 12498169819
    load_duration: 42909335
    prompt_eval_count: 42
    prompt_eval_duration: 412836682
    eval_count: 33
    eval_duration: 12021522973
  metadata:
    recorded_at: "2026-12-27T13:21:14+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 12503
metadata: {function_name: support.handle}
