"""A WebSocket connection's way through a tape: recorded, replayed or scripted."""
