"""The group of commands."""

import gc
import io
import sys
from typing import Any

import click

from llmtape._cli.accept import accept
from llmtape._cli.check import check
from llmtape._cli.delete import delete
from llmtape._cli.diff import diff
from llmtape._cli.import_ import import_cassettes
from llmtape._cli.list import list_cassettes
from llmtape._cli.migrate import migrate
from llmtape._cli.output import say
from llmtape._cli.prune import prune
from llmtape._cli.review import review
from llmtape._cli.run import run
from llmtape._cli.serve import serve
from llmtape._cli.show import show
from llmtape._errors import LLMTapeError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        usual = gc.get_threshold()
        gc.set_threshold(100_000)  # Reading cassettes makes many objects, and few cycles.
        try:
            return super().invoke(ctx)
        except LLMTapeError as error:
            say(f"Error: {error}", err=True, fg="red")
            ctx.exit(1)
        finally:
            gc.set_threshold(*usual)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="llmtape")
def main() -> None:
    """Look after recorded LLM calls."""


for command in accept, check, delete, diff, migrate, prune, review, run, serve, show:
    main.add_command(command)
main.add_command(import_cassettes)
main.add_command(list_cassettes)
