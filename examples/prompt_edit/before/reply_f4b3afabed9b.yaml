cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:f4b3afabed9b711c2fe067680aff6b367d531e76577a51e169fdb45880c9070d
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
      content: My teapot arrived in pieces. Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:20:53.294476745Z"
    message:
      role: assistant
      content: |-
        "We apologize for any inconvenience caused by your teapot arriving in parts, and we'll be happy to assist you with its repair or replacement as soon as possible."
    done: true
    done_reason: stop
    total_duration: 11950050033
    load_duration: 62045346
    prompt_eval_count: 42
    prompt_eval_duration: 381971591
    eval_count: 35
    eval_duration: 11488887007
  metadata:
    recorded_at: "2026-12-27T13:20:53+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 11951
metadata: {function_name: support.handle}
