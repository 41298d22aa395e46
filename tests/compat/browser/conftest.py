from tests.commands.world import cli, world  # noqa: F401
