"""What programs call: `tape` and the functions that go with it."""
