cassette_version: 3
provider: tool
request:
  fingerprint: sha256:c30743de440b43d4486b50e3864aab0c0aa9946fbf4fcaf4664f11d58bb15365
  url: TOOL /echo
  normalized:
    arguments:
      value:
      - null
      - true
      - 1
      - py/float: "1.0"
      - 1.5
      - py/float: inf
      - é
      - py/tuple: [1]
      - a: 1
        py/key 2: 3
        py/key "py/class": 4
      - py/bytes: text
      - py/base64: /w==
      - py/decimal: "1.50"
      - py/uuid: "00000000-0000-0000-0000-000000000001"
      - py/path: a/b
      - py/posixpath: /a
      - py/ntpath: C:\a
      - py/date: "2026-01-31"
      - py/time: "09:30:00"
      - py/timedelta: "-1 days 2.000003 seconds"
      - py/datetime: "2026-10-25T02:30:00+01:00"
        fold: 1
        zone: Europe/Oslo
      - py/datetime: "2026-01-31T00:00:00+01:00"
        zone_name: CET
      - py/class: Access
        py/member: 3
      - py/class: Point
        x: 1
      - py/class: Parcel
        state:
          py/class: State
          py/member: SHIPPED
      - py/class: Note
        at:
          py/datetime: "2026-01-31T10:00:00+00:00"
          parsed_by: pydantic
        count: 1
        py/unset:
        - count
        py/extra:
          more: 2
        py/private:
          "_seen": false
      times: 1
responses:
- body:
    returned:
    - null
    - true
    - 1
    - 1.0
    - 1.5
    - py/float: inf
    - é
    - py/tuple: [1]
    - a: 1
      py/key 2: 3
      py/key "py/class": 4
    - py/bytes: text
    - py/base64: /w==
    - py/decimal: "1.50"
    - py/uuid: "00000000-0000-0000-0000-000000000001"
    - py/path: a/b
    - py/posixpath: /a
    - py/ntpath: C:\a
    - py/date: "2026-01-31"
    - py/time: "09:30:00"
    - py/timedelta: "-1 days 2.000003 seconds"
    - py/datetime: "2026-10-25T02:30:00+01:00"
      fold: 1
      zone: Europe/Oslo
    - py/datetime: "2026-01-31T00:00:00+01:00"
      zone_name: CET
    - py/class: test_golden:Access
      py/member: 3
    - py/class: test_golden:Point
      x: 1
    - py/class: test_golden:Parcel
      state:
        py/class: test_golden:State
        py/member: SHIPPED
    - py/class: test_golden:Note
      at:
        py/datetime: "2026-01-31T10:00:00+00:00"
        parsed_by: pydantic
      count: 1
      py/unset:
      - count
      py/extra:
        more: 2
      py/private:
        "_seen": false
  metadata:
    recorded_at: "2026-12-27T12:41:21+00:00"
    latency_ms: 7
metadata: {function_name: "__main__.module"}
