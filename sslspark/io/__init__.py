"""Reading and publishing files and catalog tables."""
