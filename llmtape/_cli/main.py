"""The group of commands."""

import gc
import io
import sys
from typing import Any

import click

from llmtape._cli import browse, changes, migrate, removing, review, run, serve
from llmtape._cli.output import say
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


for command in (
    browse.list_cassettes,
    browse.check,
    browse.show,
    changes.diff,
    changes.accept,
    review.review,
    run.run,
    serve.serve,
    removing.delete,
    removing.prune,
    changes.import_cassettes,
    migrate.migrate,
):
    main.add_command(command)
