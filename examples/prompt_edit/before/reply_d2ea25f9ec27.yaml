cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:d2ea25f9ec2765d80897dd8db10df045ea6a52d88b5dbeac962623ca456d3813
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
      content: How long should I steep oolong? Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:22:38.339045626Z"
    message:
      role: assistant
      content: |-
        Steeping for 10-15 minutes is sufficient, but longer steeping times can result in over-extracted flavors and bitterness.
    done: true
    done_reason: stop
    total_duration: 17830687759
    load_duration: 66862513
    prompt_eval_count: 43
    prompt_eval_duration: 531229332
    eval_count: 30
    eval_duration: 17218360079
  metadata:
    recorded_at: "2026-12-27T13:22:38+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 17832
metadata: {function_name: support.handle}
