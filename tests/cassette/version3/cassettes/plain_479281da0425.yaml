cassette_version: 3
provider: anthropic
request:
  fingerprint: sha256:479281da0425041fa24bae075738b5e942d4076f8e9032a50b79907de2508928
  url: POST localhost/v1/messages
  normalized:
    max_tokens: 99
    messages:
    - role: user
      content: Hi
    model: claude-test
    stream: true
responses:
- stream:
    text:
      text: Answer 4 to Hi
    events:
    - event: message_start
      data:
        type: message_start
        message:
          id: msg_1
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
      times: 4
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
      text: "7 2 3 2"
  metadata:
    recorded_at: "2026-12-30T03:23:32+00:00"
    sdk_version: anthropic==2.25.0
    api_version: "2026-10-21"
    latency_ms: 33
    first_chunk_ms: 8
metadata: {function_name: calls.run}
