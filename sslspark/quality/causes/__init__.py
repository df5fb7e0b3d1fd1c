"""What lies behind a prediction."""
