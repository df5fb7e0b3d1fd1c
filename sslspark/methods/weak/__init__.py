"""How the default method learns from votes, class names and coarse labels, and finds rows of no class."""
