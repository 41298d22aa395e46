"""gRPC. A call becomes a request with a JSON body, and from there on is taped as HTTP is."""
