"""Bézier strokes in plain torch. Points are (x, y) in pixels, and pixel (0, 0) has its centre at 0.5."""
