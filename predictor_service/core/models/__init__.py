"""The models, which turn symbols into forecasts."""
