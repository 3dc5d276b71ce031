"""Fine-tune image classifiers and test their robustness."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lit_adv.attacks.doodle import Doodle
    from lit_adv.errors import UserError
    from lit_adv.models.classifier import Classifier

__all__ = ["Classifier", "Doodle", "UserError"]

_HOMES = {"Classifier": "models.classifier", "Doodle": "attacks.doodle", "UserError": "errors"}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and `lit-adv --help` does not need it.
    if name not in _HOMES:
        raise AttributeError(f"module 'lit_adv' has no attribute {name!r}")
    return getattr(import_module(f"lit_adv.{_HOMES[name]}"), name)
