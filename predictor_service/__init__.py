"""The predictor: next-move probabilities and positions from a prefix tree."""
