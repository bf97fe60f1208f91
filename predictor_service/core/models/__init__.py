"""The models, which turn symbols into forecasts. `contract.py` says what each must have."""
