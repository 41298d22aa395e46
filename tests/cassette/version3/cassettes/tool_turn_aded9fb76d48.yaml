cassette_version: 3
provider: openai
request:
  fingerprint: sha256:aded9fb76d4899c215de9cc23cf9238b97f0bf80d70fe1f26b8f1c46da9a593a
  url: POST localhost/v1/chat/completions
  normalized:
    model: gpt-test
    messages:
    - role: user
      content: Where is A1?
    - role: assistant
      content: null
      tool_calls:
      - id: call_1
        type: function
        function:
          name: find_order
          arguments: '{"number": "A1", "sort": {}}'
    - role: tool
      tool_call_id: call_1
      content: Shipped
responses:
- body:
    id: chatcmpl-1
    object: chat.completion
    created: 1
    model: gpt-test
    choices:
    - index: 0
      message:
        role: assistant
        content: Answer 1 to Shipped
      finish_reason: stop
    usage:
      prompt_tokens: 3
      completion_tokens: 5
      total_tokens: 8
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 5
metadata: {function_name: calls.run}
