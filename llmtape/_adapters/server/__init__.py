"""A loopback server in front of a tape, for other processes and languages."""
