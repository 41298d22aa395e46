from tests.script.conftest import api, is_async, streamed, sync_talk, talk  # noqa: F401
