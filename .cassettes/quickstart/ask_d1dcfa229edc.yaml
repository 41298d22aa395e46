cassette_version: 2
provider: openai
request:
  fingerprint: sha256:d1dcfa229edcbf392212955008b7cede88c28ba5598d451abdf5e14ca19d9876
  url: POST localhost/v1/chat/completions
  normalized:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    messages:
    - role: user
      content: What is the capital of France?
    max_tokens: 100
responses:
- headers:
    x-request-id: "98905cee-3a7e-4d44-b5be-b5d7183d7495"
  body:
    id: "98905cee-3a7e-4d44-b5be-b5d7183d7495"
    choices:
    - finish_reason: stop
      index: 0
      message:
        content: The capital of France is Paris.
        role: assistant
    created: 1798225718
    model: HuggingFaceTB/SmolLM2-135M-Instruct@main
    object: chat.completion
    usage:
      completion_tokens: 8
      prompt_tokens: 37
      total_tokens: 45
  metadata:
    recorded_at: "2026-12-25T19:08:38+00:00"
    sdk_version: openai==3.76.1
    api_version: v1
    latency_ms: 4814
metadata: {function_name: quickstart.ask}
