"""Tables as Arrow blocks: their columns, values and ids, and the dataset that they make."""
