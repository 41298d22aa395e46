cassette_version: 3
provider: tool
request:
  fingerprint: sha256:7fbe89b34d74f09c83d2e3a1adffdadcd09f4f4556eaa4508cb2634e0c593b6a
  url: TOOL /Account.balance
  normalized:
    arguments:
      currency: EUR
responses:
- body:
    returned:
      amount: 5
      currency: EUR
  metadata:
    recorded_at: "2026-12-30T03:23:38+00:00"
    latency_ms: 2
metadata: {function_name: calls.run}
