"""Methods that carry labels along the edges of a graph."""
