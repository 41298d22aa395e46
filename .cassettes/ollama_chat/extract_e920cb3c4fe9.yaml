cassette_version: 3
provider: ollama
request:
  fingerprint: sha256:e920cb3c4fe9f63995b3f31ad9e4977978a45c394dfec3d76bc8de616118f0c8
  url: POST localhost/api/chat
  normalized:
    model: smol
    options:
      temperature: 0
      num_predict: 100
    format:
      properties:
        name:
          title: Name
          type: string
        country:
          title: Country
          type: string
      required:
      - name
      - country
      title: City
      type: object
    messages:
    - role: user
      content: |-
        We spent a week in Paris, the capital of France. Give the city's name and country as JSON.
responses:
- body:
    model: smol
    created_at: "2026-12-27T00:05:27.295667286Z"
    message:
      role: assistant
      content: |-
        {
          "name": "Paris",
          "country": "France"
        }
    done: true
    done_reason: stop
    total_duration: 3056365981
    load_duration: 46638067
    prompt_eval_count: 32
    prompt_eval_duration: 346125846
    eval_count: 18
    eval_duration: 2428680931
  metadata:
    recorded_at: "2026-12-27T00:05:27+00:00"
    sdk_version: ollama==0.6.5
    latency_ms: 3058
metadata: {function_name: ollama_chat.extract}
