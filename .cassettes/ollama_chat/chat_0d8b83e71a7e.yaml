cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:0d8b83e71a7ea314cc0a47866134520254de7056ddd6c0f2cc24023c29aa381b
  url: POST localhost/api/chat
  normalized:
    model: smol
    stream: true
    options:
      temperature: 0
      num_predict: 100
    messages:
    - role: user
      content: What is the capital of Norway?
responses:
- stream:
    framing: lines
    text:
      content: The capital of Norway is Oslo.
    events:
    - data:
        model: smol
        created_at: $created_at
        message:
          role: assistant
          content: $content
        done: false
      times: 7
    - data:
        model: smol
        created_at: "2026-12-27T00:05:24.224548889Z"
        message:
          role: assistant
          content: ""
        done: true
        done_reason: stop
        total_duration: 24371442851
        load_duration: 3102973672
        prompt_eval_count: 16
        prompt_eval_duration: 5338334120
        eval_count: 8
        eval_duration: 15913502071
    cuts:
      content: "3 8 3 7 3 5 1"
    values:
      created_at: |-
        2026-12-27T00:05:08.316170401Z 2026-12-27T00:05:08.619821486Z 2026-12-27T00:05:09.231694896Z 2026-12-27T00:05:11.827638664Z 2026-12-27T00:05:18.388291108Z 2026-12-27T00:05:24.00178594Z 2026-12-27T00:05:24.184428427Z
  metadata:
    recorded_at: "2026-12-27T00:05:24+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 24382
    first_chunk_ms: 8479
metadata: {function_name: ollama_chat.chat}
