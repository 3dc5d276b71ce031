"""Errors that the user can mend, and the pieces their messages share."""

import difflib
import math
from collections.abc import Callable, Iterable


class UserError(ValueError):
    """Bad input. The message names the cause and the cure, so the command line prints no traceback."""


def did_you_mean(word: str, known: Iterable[str], show: Callable[[str], str] = str) -> str:
    """
    >>> did_you_mean("curvs", ["curves", "width"])
    ' Did you mean curves?'
    """
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {show(spellings[close[0]])}?" if close else ""


def some(names: Iterable[object], most: int = 3) -> str:
    """
    >>> some("abcde")
    'a, b, c and 2 more'
    """
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def gist(error: BaseException) -> str:
    """The first line of another library's error."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def require_at_least(least: float, **settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not least <= value < math.inf:
            raise UserError(f"{name} is {value}, but must be a finite number of at least {least}.")


def require_positive(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{name} is {value}, but must be a finite number above 0.")
