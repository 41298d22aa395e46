interactions:
- request:
    body: '{"model":"gpt-test","messages":[{"role":"user","content":"Hi"}]}'
    headers:
      accept:
      - application/json
      accept-encoding:
      - gzip, deflate, br
      authorization:
      - Bearer fake-provider-key-0123456789
      connection:
      - keep-alive
      content-length:
      - '64'
      content-type:
      - application/json
      host:
      - 127.0.0.1:49407
      user-agent:
      - OpenAI/Python 3.76.1
      x-stainless-arch:
      - x64
      x-stainless-async:
      - 'false'
      x-stainless-lang:
      - python
      x-stainless-os:
      - Linux
      x-stainless-package-version:
      - 3.76.1
      x-stainless-read-timeout:
      - '600'
      x-stainless-retry-count:
      - '0'
      x-stainless-runtime:
      - CPython
      x-stainless-runtime-version:
      - 3.11.7
    method: POST
    uri: http://127.0.0.1:49407/v1/chat/completions
  response:
    body:
      string: !!binary |
        H4sIAAAAAAACA0VP227CMAz9lcrPZKJjbLBP2YRQSAw1beOoNjBU9d/ndGK82eficzwCRfisIDRe
        Q587V8OiAj6cMegDfwlsDCpxKmQY0CsWV21bzxG7ojxldYqis6RhCigGf49AKeKPjcuiRhF/QttG
        GLgrA3gREvXpz8lJMc3RX5QzxkV1I22qo2/R5YGvFHFwLd7dsn5dva3fPzZbmMx4pETS7K2bWE2z
        i3KGaWfU5T/SDvRZ98otptJuNSc+nnvia8OV1XdPaDNNv1dNEI8sAQAA
    headers:
      connection:
      - close
      content-encoding:
      - gzip
      content-type:
      - application/json
      date:
      - Fri, 25 Dec 2026 19:08:57 GMT
      server:
      - BaseHTTP/0.6 Python/3.11.7
      transfer-encoding:
      - chunked
    status:
      code: 200
      message: OK
- request:
    body: '{"model":"gpt-test","messages":[{"role":"user","content":"Hi"}]}'
    headers:
      accept:
      - application/json
      accept-encoding:
      - gzip, deflate, br
      authorization:
      - Bearer fake-provider-key-0123456789
      connection:
      - keep-alive
      content-length:
      - '64'
      content-type:
      - application/json
      host:
      - 127.0.0.1:49407
      user-agent:
      - OpenAI/Python 3.76.1
      x-stainless-arch:
      - x64
      x-stainless-async:
      - 'false'
      x-stainless-lang:
      - python
      x-stainless-os:
      - Linux
      x-stainless-package-version:
      - 3.76.1
      x-stainless-read-timeout:
      - '600'
      x-stainless-retry-count:
      - '0'
      x-stainless-runtime:
      - CPython
      x-stainless-runtime-version:
      - 3.11.7
    method: POST
    uri: http://127.0.0.1:49407/v1/chat/completions
  response:
    body:
      string: '{"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model":
        "gpt-test", "choices": [{"index": 0, "message": {"role": "assistant", "content":
        "Answer 2 to Hi"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 3,
        "completion_tokens": 5, "total_tokens": 8}}'
    headers:
      connection:
      - close
      content-type:
      - application/json
      date:
      - Fri, 25 Dec 2026 19:08:57 GMT
      server:
      - BaseHTTP/0.6 Python/3.11.7
      transfer-encoding:
      - chunked
    status:
      code: 200
      message: OK
- request:
    body: "{\"model\":\"gpt-test\",\"messages\":[{\"role\":\"user\",\"content\":\"Hi\"},{\"role\":\"assistant\",\"content\":\"no\"},{\"role\":\"user\",\"content\":\"Tr\xE8s
      bien: 2024-01-01\"}],\"temperature\":1e-07}"
    headers:
      accept:
      - application/json
      accept-encoding:
      - gzip, deflate, br
      authorization:
      - Bearer fake-provider-key-0123456789
      connection:
      - keep-alive
      content-length:
      - '171'
      content-type:
      - application/json
      host:
      - 127.0.0.1:49407
      user-agent:
      - OpenAI/Python 3.76.1
      x-stainless-arch:
      - x64
      x-stainless-async:
      - 'false'
      x-stainless-lang:
      - python
      x-stainless-os:
      - Linux
      x-stainless-package-version:
      - 3.76.1
      x-stainless-read-timeout:
      - '600'
      x-stainless-retry-count:
      - '0'
      x-stainless-runtime:
      - CPython
      x-stainless-runtime-version:
      - 3.11.7
    method: POST
    uri: http://127.0.0.1:49407/v1/chat/completions
  response:
    body:
      string: "{\"id\": \"chatcmpl-1\", \"object\": \"chat.completion\", \"created\":
        1, \"model\": \"gpt-test\", \"choices\": [{\"index\": 0, \"message\": {\"role\":
        \"assistant\", \"content\": \"Answer 3 to Tr\xE8s bien: 2024-01-01\"}, \"finish_reason\":
        \"stop\"}], \"usage\": {\"prompt_tokens\": 3, \"completion_tokens\": 5, \"total_tokens\":
        8}}"
    headers:
      connection:
      - close
      content-type:
      - application/json
      date:
      - Fri, 25 Dec 2026 19:08:57 GMT
      server:
      - BaseHTTP/0.6 Python/3.11.7
      transfer-encoding:
      - chunked
    status:
      code: 200
      message: OK
- request:
    body: '{"model":"gpt-test","stream":true,"messages":[{"role":"user","content":"Hi"}]}'
    headers:
      accept:
      - application/json
      accept-encoding:
      - gzip, deflate, br
      authorization:
      - Bearer fake-provider-key-0123456789
      connection:
      - keep-alive
      content-length:
      - '78'
      content-type:
      - application/json
      host:
      - 127.0.0.1:49407
      user-agent:
      - OpenAI/Python 3.76.1
      x-stainless-arch:
      - x64
      x-stainless-async:
      - 'false'
      x-stainless-lang:
      - python
      x-stainless-os:
      - Linux
      x-stainless-package-version:
      - 3.76.1
      x-stainless-read-timeout:
      - '600'
      x-stainless-retry-count:
      - '0'
      x-stainless-runtime:
      - CPython
      x-stainless-runtime-version:
      - 3.11.7
    method: POST
    uri: http://127.0.0.1:49407/v1/chat/completions
  response:
    body:
      string: 'data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created":
        1, "model": "gpt-test", "choices": [{"index": 0, "delta": {"role": "assistant",
        "content": "Answer "}, "finish_reason": null}]}


        data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
        "model": "gpt-test", "choices": [{"index": 0, "delta": {"content": "4 "},
        "finish_reason": null}]}


        data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
        "model": "gpt-test", "choices": [{"index": 0, "delta": {"content": "to "},
        "finish_reason": null}]}


        data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
        "model": "gpt-test", "choices": [{"index": 0, "delta": {"content": "Hi"},
        "finish_reason": null}]}


        data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
        "model": "gpt-test", "choices": [{"index": 0, "delta": {}, "finish_reason":
        "stop"}]}


        data: [DONE]


        '
    headers:
      connection:
      - close
      content-type:
      - text/event-stream
      date:
      - Fri, 25 Dec 2026 19:08:57 GMT
      server:
      - BaseHTTP/0.6 Python/3.11.7
      transfer-encoding:
      - chunked
    status:
      code: 200
      message: OK
- request:
    body: '{"max_tokens":99,"messages":[{"role":"user","content":"Hi"}],"model":"claude-test","stream":true}'
    headers:
      accept:
      - application/json
      accept-encoding:
      - gzip, deflate, br
      anthropic-beta:
      - a-beta
      anthropic-version:
      - '2026-10-21'
      authorization:
      - Bearer fake-provider-key-0123456789
      connection:
      - keep-alive
      content-length:
      - '97'
      content-type:
      - application/json
      host:
      - 127.0.0.1:49407
      user-agent:
      - Anthropic/Python 2.25.0
      x-stainless-arch:
      - x64
      x-stainless-async:
      - 'false'
      x-stainless-lang:
      - python
      x-stainless-os:
      - Linux
      x-stainless-package-version:
      - 2.25.0
      x-stainless-read-timeout:
      - '600'
      x-stainless-retry-count:
      - '0'
      x-stainless-runtime:
      - CPython
      x-stainless-runtime-version:
      - 3.11.7
      x-stainless-timeout:
      - NOT_GIVEN
    method: POST
    uri: http://127.0.0.1:49407/v1/messages
  response:
    body:
      string: 'event: message_start

        data: {"type": "message_start", "message": {"id": "msg_1", "type": "message",
        "role": "assistant", "model": "claude-test", "content": [], "stop_reason":
        null, "stop_sequence": null, "usage": {"input_tokens": 3, "output_tokens":
        5}}}


        event: content_block_start

        data: {"type": "content_block_start", "index": 0, "content_block": {"type":
        "text", "text": ""}}


        event: content_block_delta

        data: {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta",
        "text": "Answer "}}


        event: content_block_delta

        data: {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta",
        "text": "5 "}}


        event: content_block_delta

        data: {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta",
        "text": "to "}}


        event: content_block_delta

        data: {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta",
        "text": "Hi"}}


        event: content_block_stop

        data: {"type": "content_block_stop", "index": 0}


        event: message_delta

        data: {"type": "message_delta", "delta": {"stop_reason": "end_turn", "stop_sequence":
        null}, "usage": {"output_tokens": 5}}


        event: message_stop

        data: {"type": "message_stop"}


        '
    headers:
      connection:
      - close
      content-type:
      - text/event-stream
      date:
      - Fri, 25 Dec 2026 19:08:57 GMT
      server:
      - BaseHTTP/0.6 Python/3.11.7
      transfer-encoding:
      - chunked
    status:
      code: 200
      message: OK
- request:
    body: '{"contents": [{"parts": [{"text": "Hi"}], "role": "user"}]}'
    headers:
      accept:
      - '*/*'
      accept-encoding:
      - gzip, deflate, br
      connection:
      - keep-alive
      content-length:
      - '59'
      content-type:
      - application/json
      host:
      - 127.0.0.1:49407
      user-agent:
      - google-genai-sdk/3.12.0 gl-python/3.11.7
      x-goog-api-client:
      - google-genai-sdk/3.12.0 gl-python/3.11.7
      x-goog-api-key:
      - fake-provider-key-0123456789
    method: POST
    uri: http://127.0.0.1:49407/v1/models/gemini-test:generateContent
  response:
    body:
      string: '{"candidates": [{"content": {"role": "model", "parts": [{"text": "Answer
        6 to Hi"}]}, "finishReason": "STOP"}], "usageMetadata": {"promptTokenCount":
        3, "candidatesTokenCount": 5, "totalTokenCount": 8}, "modelVersion": "gemini-test"}'
    headers:
      connection:
      - close
      content-type:
      - application/json
      date:
      - Fri, 25 Dec 2026 19:09:00 GMT
      server:
      - BaseHTTP/0.6 Python/3.11.7
      transfer-encoding:
      - chunked
    status:
      code: 200
      message: OK
- request:
    body: ''
    headers:
      accept:
      - '*/*'
      accept-encoding:
      - gzip, deflate, br
      connection:
      - keep-alive
      host:
      - 127.0.0.1:49407
      user-agent:
      - python-httpx2/2.18.2
    method: GET
    uri: http://127.0.0.1:49407/weather
  response:
    body:
      string: '{"error": {"code": 404, "message": "Request 7 has no route: GET /weather"}}'
    headers:
      connection:
      - close
      content-type:
      - application/json
      date:
      - Fri, 25 Dec 2026 19:09:00 GMT
      retry-after-ms:
      - '1'
      server:
      - BaseHTTP/0.6 Python/3.11.7
      transfer-encoding:
      - chunked
    status:
      code: 404
      message: Not Found
version: 1
