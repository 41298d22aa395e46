"""What has changed between two sets of cassettes, in terms of what the app does."""
