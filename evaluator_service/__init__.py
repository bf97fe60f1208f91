"""The evaluator: gains, criteria and the rating of trading approaches."""
