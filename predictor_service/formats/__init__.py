"""What the predictor stores, as bytes: snapshots, exports and log entries."""
