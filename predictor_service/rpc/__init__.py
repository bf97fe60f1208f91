"""The predictor's gRPC side: it converts messages and calls the operations."""
