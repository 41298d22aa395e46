"""How many examples a property test tries."""

import os

FEW = 25


def up_to(examples):
    """A few, or all of them with ALL_EXAMPLES=1, which `.ci/run all` sets."""
    return examples if os.environ.get("ALL_EXAMPLES") else min(examples, FEW)
