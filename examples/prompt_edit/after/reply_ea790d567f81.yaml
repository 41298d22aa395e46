cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:ea790d567f81f79589d182644cc2669a6649e05be52e0a05b65c89ca3547cb9b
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
      content: My parcel is two weeks late. Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:24:17.009361247Z"
    message:
      role: assistant
      content: |-
        "Dear Customer, I apologize for the delay and kindly request that you contact me at your earliest convenience to discuss the issue with regards to your delayed delivery."
    done: true
    done_reason: stop
    total_duration: 9857111177
    load_duration: 93564689
    prompt_eval_count: 46
    prompt_eval_duration: 638715899
    eval_count: 32
    eval_duration: 9107027866
  metadata:
    recorded_at: "2026-12-27T13:24:17+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 9858
metadata: {function_name: support.handle}
