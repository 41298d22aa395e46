cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:f6f715c275aecbeafbd1e96c29121b60df606aabf8b83cf272f6ba8b8583934e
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
      content: I was charged twice for one order. Reply to this customer in one sentence.
responses:
- body:
    model: smol
    created_at: "2026-12-27T13:23:23.647146434Z"
    message:
      role: assistant
      content: |-
        The customer is informed that they were charged twice for their purchase, and the issue has been escalated to our system administrator.
    done: true
    done_reason: stop
    total_duration: 5472646325
    load_duration: 78187670
    prompt_eval_count: 47
    prompt_eval_duration: 596053857
    eval_count: 25
    eval_duration: 4780345293
  metadata:
    recorded_at: "2026-12-27T13:23:23+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 5478
metadata: {function_name: support.handle}
