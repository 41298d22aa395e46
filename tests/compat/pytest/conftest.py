from tests.pytest.running import kept_modules, suite  # noqa: F401
