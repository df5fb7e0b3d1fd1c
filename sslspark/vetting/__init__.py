"""Labels and columns that are not what they seem, found by the same rules on every interface."""
