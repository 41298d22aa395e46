"""The work behind the commands, with no terminal in it."""
