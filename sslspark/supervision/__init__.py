"""What is known of the rows' classes: where labels come from, and which are mistakes."""
