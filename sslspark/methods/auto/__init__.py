"""The default method, which chooses and blends others."""
