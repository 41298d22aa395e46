cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:11e8c2aa312a0e873473697a1fd091a54ff7039c6165eb6f8c29d8801f430790
  url: POST localhost/api/chat
  normalized:
    model: llama-test
    messages:
    - role: user
      content: Hi
responses:
- body:
    model: m
    created_at: "2026-01-01T00:00:00Z"
    message:
      role: assistant
      content: Hello
    done: true
    done_reason: stop
    prompt_eval_count: 5
    eval_count: 3
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 2
metadata: {function_name: calls.run}
