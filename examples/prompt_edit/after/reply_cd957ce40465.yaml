cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:cd957ce40465f561055e199d1274c39a878d1b8158487883ed69a294b38ce8a7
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
      content: My teapot arrived in pieces. Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:23:05.055104714Z"
    message:
      role: assistant
      content: |-
        "We apologize for any inconvenience caused by your teapot arriving in pieces and kindly offer you a replacement or a complimentary upgrade to ensure our satisfaction."
    done: true
    done_reason: stop
    total_duration: 10226541192
    load_duration: 79887986
    prompt_eval_count: 47
    prompt_eval_duration: 1592332655
    eval_count: 31
    eval_duration: 8539324391
  metadata:
    recorded_at: "2026-12-27T13:23:05+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 10234
metadata: {function_name: support.handle}
