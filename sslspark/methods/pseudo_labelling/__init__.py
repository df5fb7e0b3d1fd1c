"""Methods that refit learners to their own or each other's pseudo-labels."""
