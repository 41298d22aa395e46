"""A subprocess is another program. It takes the mode and rules of the tape that starts it."""

import json
import os
from types import ModuleType
from typing import Any

from llmtape._adapters.shared.patch import PYTHON, Target, apply
from llmtape._config import process
from llmtape._request.masks import mask_source
from llmtape._routing import untaped
from llmtape._tape import scope
from llmtape._tape.session import Session

_ENV = 10  # its place among Popen's arguments


def variables(session: Session) -> dict[str, str]:
    """No script or override reaches another program, so under one it may only replay."""
    settings = session.settings
    is_bent = any(each.has_named_calls for each in session.overrides)
    mode = "replay" if session.offline or is_bent else settings.mode
    if mode == "record" and process.state.trial_dir:
        mode = process.TRIAL_MODE
    rules = settings.passed_down() | {"mask": list(map(mask_source, settings.mask))}
    rules["redact"] = [
        r if isinstance(r, str) else {"pattern": mask_source(r)} for r in settings.redact
    ]
    return {"LLMTAPE_MODE": mode, process.RULES: json.dumps(rules)}


def _popen(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    session = scope.active()
    if not (added := variables(session) if session else untaped.variables()):
        return wrapped(*args, **kwargs)
    given = args[_ENV] if len(args) > _ENV else kwargs.get("env")
    env = {os.fsdecode(k): v for k, v in (os.environ if given is None else given).items()}
    # As for a tape inside: a mode that the caller gives wins, unless this tape can never record.
    is_pinned = session and (session.scripts or session.settings.replay_only)
    if not is_pinned and env.get("LLMTAPE_MODE") not in (None, os.environ.get("LLMTAPE_MODE")):
        added.pop("LLMTAPE_MODE", None)
    env |= added
    process.lead_to_server(env)
    if len(args) > _ENV:
        return wrapped(*args[:_ENV], env, *args[_ENV + 1 :], **kwargs)
    return wrapped(*args, **kwargs | {"env": env})


def patch(_: ModuleType) -> None:
    apply([Target("subprocess", "Popen.__init__", _popen)], PYTHON)
