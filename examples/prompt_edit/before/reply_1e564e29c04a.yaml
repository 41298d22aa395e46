cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:1e564e29c04a973d947fced7967467f1948009845d9e8d56d1e3f034961679e9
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
      content: Do you sell green tea from Japan? Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:21:41.150913417Z"
    message:
      role: assistant
      content: |-
        We do not currently carry any Japanese green teas, but we are always happy to discuss potential products or services that might interest our customers.
    done: true
    done_reason: stop
    total_duration: 13472458753
    load_duration: 39265966
    prompt_eval_count: 42
    prompt_eval_duration: 631163416
    eval_count: 28
    eval_duration: 12782245319
  metadata:
    recorded_at: "2026-12-27T13:21:41+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 13482
metadata: {function_name: support.handle}
