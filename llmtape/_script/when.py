"""The conditions under which a reply applies."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from llmtape._errors import ScriptError
from llmtape._script import checks
from llmtape._wire.interaction import Interaction

KEYS = ("text", "regex", "system", "model", "tool")


@dataclass(frozen=True)
class When:
    text: str = ""
    regex: re.Pattern[str] | None = None
    system: str = ""
    model: str = ""
    tool: str = ""

    @classmethod
    def parse(cls, value: object) -> "When":
        if isinstance(value, str):
            return cls(text=value)
        if not isinstance(value, Mapping):
            raise checks.wrong("when", f"text, or a mapping with any of {', '.join(KEYS)}", value)
        fields = dict(checks.mapping("when", value, KEYS))
        try:
            regex = re.compile(fields.pop("regex")) if "regex" in fields else None
        except (re.error, TypeError) as error:
            raise ScriptError(f"when has a bad regex: {error}.") from None
        return cls(regex=regex, **{k: checks.text(f"when {k}", v) for k, v in fields.items()})

    def objection(self, call: Interaction) -> str | None:
        """Why this does not hold for `call`, or None if it does."""
        request = call.transcript
        if self.model and not fnmatchcase(call.model or "", self.model):
            return f"the model is not {self.model!r}"
        if self.tool and self.tool not in request.tools:
            return f"the request offers no tool {self.tool!r}"
        if self.system and _folded(self.system) not in _folded(request.system):
            return f"the system prompt does not contain {self.system!r}"
        if self.text and _folded(self.text) not in _folded(request.last_text):
            return f"the last message does not contain {self.text!r}"
        if self.regex and not self.regex.search(request.last_text):
            return f"the last message does not match {self.regex.pattern!r}"
        return None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())
