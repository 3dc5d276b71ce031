"""The only way from a black-box search to its target."""

from collections import Counter
from functools import partial

import torch
from torch import Tensor

from lit_adv.hardware import in_batches
from lit_adv.models.classifier import Classifier
from lit_adv.models.scoring import are_scores, broken, unchecked_logits


class Oracle:
    """Shows pictures to `model`, charges each to its image, and keeps every image within `budget` queries."""

    def __init__(self, model: Classifier, budget: int) -> None:
        self._model, self.budget = model, budget
        self.queries: dict[int, int] = {}
        self._at_once: int | None = None  # Once memory has run out.
        self._sound = torch.ones((), dtype=torch.bool, device=model.device)

    def open(self, account: int) -> None:
        """The clean image has been shown already, to screen it. Its scores are reused, so it is the first query."""
        self.queries[account] = 1

    def close(self, account: int) -> int:
        self.check()
        return self.queries.pop(account)

    def left(self, account: int) -> int:
        return self.budget - self.queries[account]

    def ask(self, accounts: list[int], pictures: Tensor) -> Tensor:
        """The logits (accounts, k, classes) of `pictures` (accounts, k, 3, H, W)."""
        each = pictures.shape[1]
        if any(self.left(account) < each * rows for account, rows in Counter(accounts).items()):
            raise RuntimeError(f"A search tried to go over its budget of {self.budget} queries.")
        for account in accounts:
            self.queries[account] += each
        flat = pictures.flatten(0, 1)
        parts = list(in_batches(partial(unchecked_logits, self._model), flat, self._at_once or len(flat)))
        self._at_once, logits = len(parts[0]) if len(parts) > 1 else self._at_once, torch.cat(parts)
        self._sound = self._sound & are_scores(logits).all()
        return torch.unflatten(logits, 0, (len(accounts), each))

    def check(self) -> None:
        """Refuses a model that has given NaN. It waits for a GPU, so it is called between steps."""
        if not self._sound:
            raise broken(self._model)
