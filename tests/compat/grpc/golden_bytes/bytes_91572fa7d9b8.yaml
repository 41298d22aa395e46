cassette_version: 4
provider: other
request:
  fingerprint: sha256:91572fa7d9b8e7cefde003e583371a2d4f13054d275f5029748daf279b0eee71
  url: POST localhost/team.Llm/Ask
  normalized:
    data:
      $bytes: a-word-of-some-length süß
responses:
- headers:
    x-request-id: req-7
  body:
    data:
      $bytes: "\udcff\u0000another-word-of-some-length\n"
  metadata:
    recorded_at: "2026-12-30T06:38:16+00:00"
    sdk_version: grpcio==1.86.1
    latency_ms: 16
    digest: a805a18ff
metadata: {function_name: gb.module, program: gb.py}
