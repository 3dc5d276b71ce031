"""Results, and the folders that keep them."""
