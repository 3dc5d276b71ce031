"""Colours as RGB in [0, 1], and as text."""

from collections.abc import Iterable

from PIL import ImageColor


def to_rgb(name: str) -> tuple[float, ...]:
    return tuple(level / 255 for level in ImageColor.getrgb(name)[:3])


def to_hex(rgb: Iterable[float]) -> str:
    """
    >>> to_hex(to_rgb("orange"))
    '#ffa500'
    """
    return f"#{bytes(round(255 * level) for level in rgb).hex()}"
