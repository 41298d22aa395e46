from tests.review.world import cli, world  # noqa: F401
