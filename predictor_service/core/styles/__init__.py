"""The styles, which turn a forecast into a side. `contract.py` says what each must have."""
