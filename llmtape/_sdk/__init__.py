"""The only code that patches: one table per SDK, and the transport."""
