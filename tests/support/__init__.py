"""What the tests share: a fake provider, real SDK clients for it, and small projects."""
