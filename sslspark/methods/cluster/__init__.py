"""Methods that describe rows by the clusters or anchors near them."""
