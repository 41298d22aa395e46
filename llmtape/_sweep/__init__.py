"""Every fault at every call of a run: which runs are made, and what they show."""
