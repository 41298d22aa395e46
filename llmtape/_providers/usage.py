"""Token counts."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True, init=False)
class TokenUsage:
    """The tokens of one call, or of several added with `+`.

    `input_tokens` and `output_tokens` are other names for `prompt_tokens` and
    `completion_tokens`. For every provider, the prompt includes the tokens read from and
    written to its cache, and the completion includes thinking. The total defaults to their sum.
    """

    __module__, __firstlineno__ = "llmtape", None  # see llmtape/__init__.py

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int

    def __init__(
        self,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        total_tokens: int = 0,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
    ) -> None:
        if (prompt_tokens and input_tokens) or (completion_tokens and output_tokens):
            raise TypeError(
                "input_tokens is prompt_tokens, and output_tokens is completion_tokens: "
                "give each under one name."
            )
        prompt, completion = prompt_tokens or input_tokens, completion_tokens or output_tokens
        vars(self).update(
            prompt_tokens=prompt,
            completion_tokens=completion,
            total_tokens=total_tokens or prompt + completion,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
        )

    @property
    def input_tokens(self) -> int:
        return self.prompt_tokens

    @property
    def output_tokens(self) -> int:
        return self.completion_tokens

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        if not isinstance(other, TokenUsage):
            return NotImplemented
        return TokenUsage(**{name: n + getattr(other, name) for name, n in asdict(self).items()})
