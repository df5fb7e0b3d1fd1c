"""The product's verbs, on any kind of table."""
