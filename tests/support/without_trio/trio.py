"""Hides trio from child processes.

httpcore imports trio if it can, and a short child then spends a quarter of its time on that.
"""

raise ModuleNotFoundError("No module named 'trio'", name="trio")
