from tests.plugin.running import kept_modules, suite  # noqa: F401
