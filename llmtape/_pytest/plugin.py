"""What pytest loads, in every project and whatever its version."""

import pytest

_IS_SUPPORTED = getattr(pytest, "version_tuple", (6,)) >= (8,)

pytest_plugins = [f"{__package__}.{'hooks' if _IS_SUPPORTED else 'old_pytest'}"]
