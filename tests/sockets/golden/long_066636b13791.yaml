cassette_version: 4
provider: openai
request:
  fingerprint: sha256:066636b13791174bdf3f067084c9cd3f232eff8bc5a2ec0232b4830db9cf382e
  url: WEBSOCKET localhost/v1/realtime?model=gpt-realtime
  normalized:
    model: gpt-realtime
    frames:
    - type: session.update
      session:
        instructions: Be brief.
    - type: conversation.item.create
      item:
        type: message
        role: user
        content:
        - type: input_text
          text: How is the weather?
    - type: response.create
responses:
- status: 101
  transcript:
  - opening:
      frame: 1
      type: session.update
  - server:
      events: 0
  - opening:
      frame: 2
      type: conversation.item.create
  - opening:
      frame: 3
      type: response.create
  - server:
      events: 1
  - client:
      type: conversation.item.create
      item:
        type: function_call_output
        call_id: call_e9138d6e29be443b90ea9a
        output: rain
  - client:
      type: response.create
  - server:
      text:
        delta: "The tool says: rain"
      events: 2
  - audio:
      type: input_audio_buffer.append
      audio:
        $audio: 100
  - client:
      type: input_audio_buffer.commit
  - client:
      type: response.create
  - server:
      text:
        delta: "You said: a sound like 8b63"
      events: 3
  files:
  - "35d7fb538a62.sent"
  - "74635c497397.recv"
  - "2dd78534c80a.json"
  metadata:
    recorded_at: "2026-12-30T05:37:15+00:00"
    sdk_version: websockets==17.4
    api_version: v1
    latency_ms: 55
    digest: afd97dc4e
metadata: {function_name: gold.golden}
