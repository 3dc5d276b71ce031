"""Where in an image a black-box attack may work."""
