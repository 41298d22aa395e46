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
      events:
      - data:
          type: session.created
          event_id: event_0523332bcc034cbe9823c0
          session:
            id: sess_8546310d53b745728935a6
            type: realtime
      - data:
          type: session.updated
          event_id: event_13c758f6306f4602ad946d
          session:
            type: realtime
            instructions: Be brief.
  - opening:
      frame: 2
      type: conversation.item.create
  - opening:
      frame: 3
      type: response.create
  - server:
      events:
      - data:
          type: conversation.item.added
          event_id: event_84388c6685894579896dd9
          item:
            id: item_569da03685a3464c9302b5
            status: completed
            type: message
            role: user
            content:
            - type: input_text
              text: How is the weather?
      - data:
          type: response.created
          event_id: event_07e2cf3ae73f45ecbeb580
          response:
            id: resp_20ea22d9728b49be9c47ee
            status: in_progress
            output: []
      - data:
          type: response.output_item.added
          event_id: event_0aea8c0af8b04123af55ff
          response_id: resp_20ea22d9728b49be9c47ee
          item_id: item_bdac008129c04fd69c938c
          output_index: 0
          item:
            id: item_bdac008129c04fd69c938c
            status: in_progress
            type: function_call
            call_id: call_31d0f39eaec7458393b076
            name: weather
            arguments: '{"city":"Oslo"}'
      - data:
          type: response.function_call_arguments.done
          event_id: event_0d048597e9a64593bb1fc5
          response_id: resp_20ea22d9728b49be9c47ee
          item_id: item_bdac008129c04fd69c938c
          output_index: 0
          call_id: call_31d0f39eaec7458393b076
          name: weather
          arguments: '{"city":"Oslo"}'
      - data:
          type: response.output_item.done
          event_id: event_21545f1e3ea64da0ac47f5
          response_id: resp_20ea22d9728b49be9c47ee
          output_index: 0
          item:
            id: item_bdac008129c04fd69c938c
            status: completed
            type: function_call
            call_id: call_31d0f39eaec7458393b076
            name: weather
            arguments: '{"city":"Oslo"}'
      - data:
          type: response.done
          event_id: event_b798bf89e1804c6ebca71c
          response:
            id: resp_20ea22d9728b49be9c47ee
            status: completed
            output:
            - id: item_bdac008129c04fd69c938c
              status: completed
              type: function_call
              call_id: call_31d0f39eaec7458393b076
              name: weather
              arguments: '{"city":"Oslo"}'
            usage:
              input_tokens: 100
              output_tokens: 50
              total_tokens: 150
              input_token_details:
                text_tokens: 60
                audio_tokens: 40
                cached_tokens: 0
              output_token_details:
                text_tokens: 20
                audio_tokens: 30
  - client:
      type: conversation.item.create
      item:
        type: function_call_output
        call_id: call_31d0f39eaec7458393b076
        output: rain
  - client:
      type: response.create
  - server:
      text:
        delta: "The tool says: rain"
      events:
      - data:
          type: conversation.item.added
          event_id: event_c03843c9076c4460aaeed5
          item:
            id: item_bbd945e6cf624d3ead98a0
            status: completed
            type: function_call_output
            call_id: call_31d0f39eaec7458393b076
            output: rain
      - data:
          type: response.created
          event_id: event_f6a71d7e2d8d460aa5e3fe
          response:
            id: resp_5eedf829cecd4afcaa8736
            status: in_progress
            output: []
      - data:
          type: response.output_item.added
          event_id: event_4534031ead8d47eb80d535
          response_id: resp_5eedf829cecd4afcaa8736
          item_id: item_20030c81363e4c9dbb2f89
          output_index: 0
          item:
            id: item_20030c81363e4c9dbb2f89
            status: in_progress
            type: message
            role: assistant
            content: []
      - data:
          type: response.output_audio_transcript.delta
          event_id: $event_id
          response_id: resp_5eedf829cecd4afcaa8736
          item_id: item_20030c81363e4c9dbb2f89
          output_index: 0
          content_index: 0
          delta: $delta
        turns: "1*7"
      - data:
          type: response.output_audio.delta
          event_id: $event_id
          response_id: resp_5eedf829cecd4afcaa8736
          item_id: item_20030c81363e4c9dbb2f89
          output_index: 0
          content_index: 0
          delta:
            $audio: 12
        times: 4
      - data:
          type: response.output_audio.done
          event_id: event_b564eb7f59d24f42a02ce1
          response_id: resp_5eedf829cecd4afcaa8736
          item_id: item_20030c81363e4c9dbb2f89
          output_index: 0
          content_index: 0
      - data:
          type: response.output_audio_transcript.done
          event_id: event_7717cf3ecf47491c845e80
          response_id: resp_5eedf829cecd4afcaa8736
          item_id: item_20030c81363e4c9dbb2f89
          output_index: 0
          content_index: 0
          transcript: "The tool says: rain"
      - data:
          type: response.output_item.done
          event_id: event_3067c32d1b804dbd9b6aa7
          response_id: resp_5eedf829cecd4afcaa8736
          output_index: 0
          item:
            id: item_20030c81363e4c9dbb2f89
            status: completed
            type: message
            role: assistant
            content:
            - type: output_audio
              transcript: "The tool says: rain"
      - data:
          type: response.done
          event_id: event_e9f406c331c042c79f171a
          response:
            id: resp_5eedf829cecd4afcaa8736
            status: completed
            output:
            - id: item_20030c81363e4c9dbb2f89
              status: completed
              type: message
              role: assistant
              content:
              - type: output_audio
                transcript: "The tool says: rain"
            usage:
              input_tokens: 100
              output_tokens: 50
              total_tokens: 150
              input_token_details:
                text_tokens: 60
                audio_tokens: 40
                cached_tokens: 0
              output_token_details:
                text_tokens: 20
                audio_tokens: 30
      cuts:
        delta: "3 5 6 5"
      values:
        event_id: |-
          event_e9970b7d45df4f4ebefe5f event_0a08d9c462324a4eb32903 event_1feb9f9feda64515acf096 event_52840a01285d4f9fa2faca event_3d22c777637f483caea020 event_c3935a3e0857426a8719aa event_47c20a7487f64430b9dca8 event_793977a0438e465d81275c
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
      events:
      - data:
          type: input_audio_buffer.committed
          event_id: event_c55c04c0237a473488b275
          item_id: item_b87cf161e4c04a669de467
      - data:
          type: response.created
          event_id: event_c1acf748dcde47e7bf136e
          response:
            id: resp_289cc2b945514b08bee4d8
            status: in_progress
            output: []
      - data:
          type: response.output_item.added
          event_id: event_fab5ed6fa8a54a68b975e6
          response_id: resp_289cc2b945514b08bee4d8
          item_id: item_a18b28670e704d55b8ae57
          output_index: 0
          item:
            id: item_a18b28670e704d55b8ae57
            status: in_progress
            type: message
            role: assistant
            content: []
      - data:
          type: response.output_audio_transcript.delta
          event_id: $event_id
          response_id: resp_289cc2b945514b08bee4d8
          item_id: item_a18b28670e704d55b8ae57
          output_index: 0
          content_index: 0
          delta: $delta
        turns: "1*11"
      - data:
          type: response.output_audio.delta
          event_id: $event_id
          response_id: resp_289cc2b945514b08bee4d8
          item_id: item_a18b28670e704d55b8ae57
          output_index: 0
          content_index: 0
          delta:
            $audio: 12
        times: 6
      - data:
          type: response.output_audio.done
          event_id: event_d6d90c6122f24855b79753
          response_id: resp_289cc2b945514b08bee4d8
          item_id: item_a18b28670e704d55b8ae57
          output_index: 0
          content_index: 0
      - data:
          type: response.output_audio_transcript.done
          event_id: event_6bbf9fe7d9994b22b3ea83
          response_id: resp_289cc2b945514b08bee4d8
          item_id: item_a18b28670e704d55b8ae57
          output_index: 0
          content_index: 0
          transcript: "You said: a sound like 8b63"
      - data:
          type: response.output_item.done
          event_id: event_55505286893747cfb71bcb
          response_id: resp_289cc2b945514b08bee4d8
          output_index: 0
          item:
            id: item_a18b28670e704d55b8ae57
            status: completed
            type: message
            role: assistant
            content:
            - type: output_audio
              transcript: "You said: a sound like 8b63"
      - data:
          type: response.done
          event_id: event_ef8a88eb9f4a4307b455a8
          response:
            id: resp_289cc2b945514b08bee4d8
            status: completed
            output:
            - id: item_a18b28670e704d55b8ae57
              status: completed
              type: message
              role: assistant
              content:
              - type: output_audio
                transcript: "You said: a sound like 8b63"
            usage:
              input_tokens: 100
              output_tokens: 50
              total_tokens: 150
              input_token_details:
                text_tokens: 60
                audio_tokens: 40
                cached_tokens: 0
              output_token_details:
                text_tokens: 20
                audio_tokens: 30
      cuts:
        delta: "3 6 2 6 5 5"
      values:
        event_id: |-
          event_6cbb50e2787841ea8ef9ee event_2f1ceee970c245a298074f event_704acd9b134542c794fcc3 event_f3ec808e0e884c79941a54 event_4572946934ea47cdb1a2ff event_2f337149d7194fb886f28e event_77185288632047509c56fa event_1f2ab9a4f08e494f87d2b0 event_60be5f32280148cdbe76e2 event_4c74c46364dd493faffa5f event_2becdd6e3bee4c09ad42ce event_851bd1697a7e4eb8905192
  files:
  - "35d7fb538a62.sent"
  - "74635c497397.recv"
  metadata:
    recorded_at: "2026-12-30T05:37:15+00:00"
    sdk_version: websockets==17.4
    api_version: v1
    latency_ms: 59
    digest: aebed7cfc
metadata: {function_name: gold.golden}
