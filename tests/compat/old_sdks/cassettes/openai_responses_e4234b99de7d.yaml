cassette_version: 2
provider: openai
request:
  fingerprint: sha256:e4234b99de7d0726bc59484a564c5b03eac55eb691efaaf32e719b6d1a135135
  url: POST localhost/v1/responses
  normalized:
    input: What is the weather in Oslo?
    model: m
responses:
- body:
    id: resp_3
    object: response
    created_at: 1
    model: gpt-test
    status: completed
    output:
    - id: msg_3
      type: message
      role: assistant
      status: completed
      content:
      - type: output_text
        text: It is raining in Oslo.
        annotations: []
    parallel_tool_calls: true
    tool_choice: auto
    tools: []
    usage:
      input_tokens: 3
      output_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-25T19:22:09+00:00"
    sdk_version: openai==1.100.0
    api_version: v1
    latency_ms: 4
metadata: {function_name: calls.record}
