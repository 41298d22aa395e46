"""One request's way through a tape: where its answer comes from, and how it is saved."""
