cassette_version: 3
provider: openai
request:
  fingerprint: sha256:1adad12e65f41dd8f3fb3fa6170c841665c676220c06475a859c79138f1c1695
  url: POST localhost/v1/responses
  normalized:
    model: gpt-test
    input: Hi
    instructions: Be brief.
    tools:
    - type: mcp
      server_label: crm
      headers:
        X-Team: "[REDACTED]"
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
        text: Answer 1 to Hi
        annotations: []
    parallel_tool_calls: true
    tool_choice: auto
    tools: []
    usage:
      input_tokens: 3
      output_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 8
metadata: {function_name: calls.run}
