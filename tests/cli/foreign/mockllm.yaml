name: mockllm
version: '2.0'
created: 1798225741.8946617
interactions:
- request:
    method: POST
    url: http://127.0.0.1:42559/v1/chat/completions
    headers:
      host: 127.0.0.1:42559
      accept-encoding: gzip, deflate, br
      connection: keep-alive
      authorization: '[REDACTED]'
      accept: application/json
      content-type: application/json
      user-agent: OpenAI/Python 3.76.1
      x-stainless-lang: python
      x-stainless-package-version: 3.76.1
      x-stainless-os: Linux
      x-stainless-arch: x64
      x-stainless-runtime: CPython
      x-stainless-runtime-version: 3.11.7
      x-stainless-async: 'false'
      x-stainless-retry-count: '0'
      x-stainless-read-timeout: '600'
      content-length: '64'
    body:
      model: gpt-test
      messages:
      - role: user
        content: Hi
  response:
    status_code: 200
    headers:
      server: BaseHTTP/0.6 Python/3.11.7
      date: Fri, 25 Dec 2026 19:09:02 GMT
      content-type: application/json
      connection: close
    encoding: json
    body:
      id: chatcmpl-1
      object: chat.completion
      created: 1
      model: gpt-test
      choices:
      - index: 0
        message:
          role: assistant
          content: Zipped, with [REDACTED]
        finish_reason: stop
      usage:
        prompt_tokens: 3
        completion_tokens: 5
        total_tokens: 8
  provider: openai
  model: gpt-test
  timestamp: 1798225742.043372
  latency_ms: 0
- request:
    method: POST
    url: http://127.0.0.1:42559/v1/chat/completions
    headers:
      host: 127.0.0.1:42559
      accept-encoding: gzip, deflate, br
      connection: keep-alive
      authorization: '[REDACTED]'
      accept: application/json
      content-type: application/json
      user-agent: OpenAI/Python 3.76.1
      x-stainless-lang: python
      x-stainless-package-version: 3.76.1
      x-stainless-os: Linux
      x-stainless-arch: x64
      x-stainless-runtime: CPython
      x-stainless-runtime-version: 3.11.7
      x-stainless-async: 'false'
      x-stainless-retry-count: '0'
      x-stainless-read-timeout: '600'
      content-length: '64'
    body:
      model: gpt-test
      messages:
      - role: user
        content: Hi
  response:
    status_code: 200
    headers:
      server: BaseHTTP/0.6 Python/3.11.7
      date: Fri, 25 Dec 2026 19:09:02 GMT
      content-type: application/json
      connection: close
    encoding: json
    body:
      id: chatcmpl-1
      object: chat.completion
      created: 1
      model: gpt-test
      choices:
      - index: 0
        message:
          role: assistant
          content: Answer 2 to Hi
        finish_reason: stop
      usage:
        prompt_tokens: 3
        completion_tokens: 5
        total_tokens: 8
  provider: openai
  model: gpt-test
  timestamp: 1798225742.05071
  latency_ms: 0
- request:
    method: POST
    url: http://127.0.0.1:42559/v1/chat/completions
    headers:
      host: 127.0.0.1:42559
      accept-encoding: gzip, deflate, br
      connection: keep-alive
      authorization: '[REDACTED]'
      accept: application/json
      content-type: application/json
      user-agent: OpenAI/Python 3.76.1
      x-stainless-lang: python
      x-stainless-package-version: 3.76.1
      x-stainless-os: Linux
      x-stainless-arch: x64
      x-stainless-runtime: CPython
      x-stainless-runtime-version: 3.11.7
      x-stainless-async: 'false'
      x-stainless-retry-count: '0'
      x-stainless-read-timeout: '600'
      content-length: '171'
    body:
      model: gpt-test
      messages:
      - role: user
        content: Hi
      - role: assistant
        content: 'no'
      - role: user
        content: 'Très bien: 2024-01-01'
      temperature: 1.0e-07
  response:
    status_code: 200
    headers:
      server: BaseHTTP/0.6 Python/3.11.7
      date: Fri, 25 Dec 2026 19:09:02 GMT
      content-type: application/json
      connection: close
    encoding: json
    body:
      id: chatcmpl-1
      object: chat.completion
      created: 1
      model: gpt-test
      choices:
      - index: 0
        message:
          role: assistant
          content: 'Answer 3 to Très bien: 2024-01-01'
        finish_reason: stop
      usage:
        prompt_tokens: 3
        completion_tokens: 5
        total_tokens: 8
  provider: openai
  model: gpt-test
  timestamp: 1798225742.0577877
  latency_ms: 0
- request:
    method: POST
    url: http://127.0.0.1:42559/v1/chat/completions
    headers:
      host: 127.0.0.1:42559
      accept-encoding: gzip, deflate, br
      connection: keep-alive
      authorization: '[REDACTED]'
      accept: application/json
      content-type: application/json
      user-agent: OpenAI/Python 3.76.1
      x-stainless-lang: python
      x-stainless-package-version: 3.76.1
      x-stainless-os: Linux
      x-stainless-arch: x64
      x-stainless-runtime: CPython
      x-stainless-runtime-version: 3.11.7
      x-stainless-async: 'false'
      x-stainless-retry-count: '0'
      x-stainless-read-timeout: '600'
      content-length: '78'
    body:
      model: gpt-test
      stream: true
      messages:
      - role: user
        content: Hi
  response:
    status_code: 200
    headers:
      server: BaseHTTP/0.6 Python/3.11.7
      date: Fri, 25 Dec 2026 19:09:02 GMT
      content-type: text/event-stream
      connection: close
    encoding: text
    body: 'data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created":
      1, "model": "gpt-test", "choices": [{"index": 0, "delta": {"role": "assistant",
      "content": "Answer "}, "finish_reason": null}]}


      data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
      "model": "gpt-test", "choices": [{"index": 0, "delta": {"content": "4 "}, "finish_reason":
      null}]}


      data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
      "model": "gpt-test", "choices": [{"index": 0, "delta": {"content": "to "}, "finish_reason":
      null}]}


      data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
      "model": "gpt-test", "choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason":
      null}]}


      data: {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
      "model": "gpt-test", "choices": [{"index": 0, "delta": {}, "finish_reason":
      "stop"}]}


      data: [DONE]


      '
  provider: openai
  model: gpt-test
  timestamp: 1798225742.0666718
  latency_ms: 0
- request:
    method: POST
    url: http://127.0.0.1:42559/v1/messages
    headers:
      host: 127.0.0.1:42559
      accept-encoding: gzip, deflate, br
      connection: keep-alive
      x-stainless-timeout: NOT_GIVEN
      x-stainless-retry-count: '0'
      x-stainless-read-timeout: '600'
      accept: application/json
      content-type: application/json
      user-agent: Anthropic/Python 2.25.0
      x-stainless-lang: python
      x-stainless-package-version: 2.25.0
      x-stainless-os: Linux
      x-stainless-arch: x64
      x-stainless-runtime: CPython
      x-stainless-runtime-version: 3.11.7
      authorization: '[REDACTED]'
      x-stainless-async: 'false'
      anthropic-version: '2026-10-21'
      anthropic-beta: a-beta
      content-length: '97'
    body:
      max_tokens: 99
      messages:
      - role: user
        content: Hi
      model: claude-test
      stream: true
  response:
    status_code: 200
    headers:
      server: BaseHTTP/0.6 Python/3.11.7
      date: Fri, 25 Dec 2026 19:09:02 GMT
      content-type: text/event-stream
      connection: close
    encoding: text
    body: 'event: message_start

      data: {"type": "message_start", "message": {"id": "msg_1", "type": "message",
      "role": "assistant", "model": "claude-test", "content": [], "stop_reason": null,
      "stop_sequence": null, "usage": {"input_tokens": 3, "output_tokens": 5}}}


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
  provider: anthropic
  model: claude-test
  timestamp: 1798225742.0802178
  latency_ms: 0
