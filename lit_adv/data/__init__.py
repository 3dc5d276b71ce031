"""Images: reading them, finding them in folders, and serving them to training and to attacks."""
