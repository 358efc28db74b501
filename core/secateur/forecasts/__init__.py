"""Trained forecasts as plain arrays. They save without pickle, and run on NumPy alone."""
