cassette_version: 2
provider: openai
request:
  fingerprint: sha256:ee849b7e3d4b2d0827d5571595a439c6bf8e3d059f38e1494c586b75e27aa79d
  url: POST localhost/v1/responses
  normalized:
    model: gpt-test
    input: Hi
    instructions: Be brief.
    tools:
    - type: mcp
      server_label: crm
      headers:
        X-Team: made-up-team-secret
responses:
- body:
    id: resp_1
    object: response
    created_at: 1
    model: gpt-test
    status: completed
    output:
    - id: msg_1
      type: message
      role: assistant
      status: completed
      content:
      - type: output_text
        text: Answer 16 to Hi
        annotations: []
    parallel_tool_calls: true
    tool_choice: auto
    tools: []
    usage:
      input_tokens: 3
      output_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-26T19:30:09+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 3
metadata: {function_name: calls.run}
