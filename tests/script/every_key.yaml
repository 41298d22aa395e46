# Scripts like this one must load in every later release.
- It is raining.
- text: |
    Two
    lines
  thinking: Hm.
  finish_reason: length
  delay: 0.5
  times: 2
- when: refund
  json: {intent: refund}
- when: {text: a, regex: \d+, system: b, model: c*, tool: d}
  refusal: No.
- tool_calls:
  - {name: weather, arguments: {city: Oslo}, id: call_1}
  - name: clock
  tool_call_chunks: ['{"city":', '"Oslo"}']
- chunks: [1, 0]
  cut_after: 1
  usage: {prompt_tokens: 3, completion_tokens: 4}
- embedding: [0.6, 0.8]
- error: rate_limit
  times: 2
  retry: true
  retry_after: 1.5
