"""The predictor's mathematics, which knows nothing of gRPC, protobuf or the store."""
