cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:037f903b41fead1178366c252dc229bb9a5b86bd5312b77d9ee69880229aabe8
  url: POST localhost/api/chat
  normalized:
    model: smol
    options:
      temperature: 0
      num_predict: 200
    messages:
    - role: system
      content: You work in the support team of a tea shop. Never promise a refund.
    - role: user
      content: How long should I steep oolong? Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:24:40.955739217Z"
    message:
      role: assistant
      content: |-
        Steeping for 10-15 minutes is sufficient, but it depends on your personal preference and how you like the flavor of the tea.
    done: true
    done_reason: stop
    total_duration: 1007941014
    load_duration: 29156925
    prompt_eval_count: 48
    prompt_eval_duration: 68850377
    eval_count: 31
    eval_duration: 897475671
  metadata:
    recorded_at: "2026-12-27T13:24:40+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 1009
metadata: {function_name: support.handle}
