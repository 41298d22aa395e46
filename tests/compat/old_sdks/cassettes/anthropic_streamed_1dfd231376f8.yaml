cassette_version: 2
provider: anthropic
request:
  fingerprint: sha256:1dfd231376f899a71c8496dc0d7c302f565f3702224d551faa79d36a99b5335f
  url: POST localhost/v1/messages
  normalized:
    max_tokens: 99
    messages:
    - role: user
      content: What is the weather in Oslo?
    model: claude-test
    stream: true
responses:
- stream:
    text:
      text: It is raining in Oslo.
    events:
    - event: message_start
      data:
        type: message_start
        message:
          id: msg_5
          type: message
          role: assistant
          model: claude-test
          content: []
          stop_reason: null
          stop_sequence: null
          usage:
            input_tokens: 3
            output_tokens: 5
    - event: content_block_start
      data:
        type: content_block_start
        index: 0
        content_block:
          type: text
          text: ""
    - event: content_block_delta
      data:
        type: content_block_delta
        index: 0
        delta:
          type: text_delta
          text: $text
      times: 5
    - event: content_block_stop
      data:
        type: content_block_stop
        index: 0
    - event: message_delta
      data:
        type: message_delta
        delta:
          stop_reason: end_turn
          stop_sequence: null
        usage:
          output_tokens: 5
    - event: message_stop
      data:
        type: message_stop
    cuts:
      text: "3 3 8 3 5"
  metadata:
    recorded_at: "2026-12-25T19:22:09+00:00"
    sdk_version: anthropic==0.60.0
    api_version: "2023-06-01"
    latency_ms: 11
    first_chunk_ms: 6
metadata: {function_name: calls.record}
