"""Methods that learn a function which is smooth along the data's manifold."""
