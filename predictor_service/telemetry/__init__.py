"""What the predictor tells operators: metrics and audit events."""
