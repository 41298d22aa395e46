"""The files of a tape, and of a whole cassette folder."""
