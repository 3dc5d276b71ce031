"""torch.compile for a frozen network, once a run has proved long enough to pay for it."""

import warnings
from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn

from lit_adv.errors import gist

# Pictures of 224 px. Not seconds, so that the same run switches at the same step, and has the same last bits.
AFTER = {"cpu": 100_000, "cuda": 200_000}


class Compiling:
    """Calls `network` as it is, and compiled after `AFTER` pictures. Those with gradients are counted apart."""

    def __init__(self, network: nn.Module) -> None:
        self.network, self._seen = network, Counter[bool]()
        self._compiled: Any = None
        self._failed = False

    def __call__(self, images: Tensor) -> Any:
        # A batch of one would need a graph of its own, and a CPU's gradients are slower compiled.
        if len(images) == 1 or images.device.type not in AFTER or (images.is_cpu and images.requires_grad):
            return self.network(images)
        self._seen[images.requires_grad] += images[:, 0].numel()
        if self._seen[images.requires_grad] <= AFTER[images.device.type] * 224**2 or self._failed:
            return self.network(images)
        if self._compiled is None:
            self._compiled = torch.compile(self.network)
        torch._dynamo.maybe_mark_dynamic(images, 0)  # Or a draining pool would need a graph for each size.
        try:
            # Freezing lays the weights out once. A call without gradients is the same graph in either grad mode.
            with torch._inductor.config.patch(freezing=True), torch.set_grad_enabled(images.requires_grad):
                return self._compiled(images)
        except torch._dynamo.exc.TorchDynamoException as error:  # No C++ compiler, for one.
            cause = gist(getattr(error, "inner_exception", error))
            warnings.warn(f"The model goes on uncompiled: {cause}.", stacklevel=2)
            self._failed = True
            return self.network(images)
