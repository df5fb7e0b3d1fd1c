"""Tags and numbers: what every method that takes them shares, and the default method's members for them."""
