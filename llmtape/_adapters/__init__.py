"""All that patches or listens: HTTP clients, SDKs, threads and sockets."""
