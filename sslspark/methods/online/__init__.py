"""Methods that learn from a stream, in constant memory."""
