"""Cross-validation on the given labels, and whether they stand for the corpus."""
