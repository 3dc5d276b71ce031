"""Attacking a few validation images, without a trace on the host."""

import itertools
from collections.abc import Sized
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng

from lit_adv.attacks.base import Attack
from lit_adv.attacks.doodle import Doodle
from lit_adv.callbacks.guest import Guest
from lit_adv.data.samples import Sample
from lit_adv.errors import UserError, require_at_least
from lit_adv.models.classifier import Classifier
from lit_adv.runs.result import Result
from lit_adv.seeding import stable_hash


class ValidationAttack(Guest):
    """The images come from the batches that pass by: iterating a DataLoader would draw from the host's seed.

    Args:
        attack: Any of ours. By default, a doodle with 60 passes.
        images: How many, over all processes. They are spread evenly over the validation set.
        dataloader: Which of several validation loaders.
        seed: The attack's. It is the same in every epoch.
    """

    needs_images_of = "val"

    def __init__(
        self, attack: Attack | None = None, images: int = 8, dataloader: int = 0, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_at_least(1, images=images)
        if not isinstance(attack, Attack | None):
            raise UserError(f"attack is {attack!r}.\nGive an attack object, such as Doodle(max_passes=60).")
        self.attack = Doodle(max_passes=60) if attack is None else attack
        self.images, self.dataloader, self.seed = images, dataloader, seed
        self._samples: list[Sample] = []

    def places(self, trainer: Trainer) -> dict[int, str]:
        """Which of the images that this process validates it is to attack, and their ids."""
        count, shards = self._extent(trainer)
        spread = enumerate(_spread(self.images, count))
        if shards == 1:  # Every process sees every image.
            return {place: str(place) for n, place in spread if n % trainer.world_size == trainer.global_rank}
        # A DistributedSampler deals the images out in turn. What it repeats to fill up lies past `count`.
        return {place // shards: str(place) for _, place in spread if place % shards == trainer.global_rank}

    def own_places(self, trainer: Trainer) -> dict[int, str]:
        """The same, for a process that works alone."""
        count, shards = self._extent(trainer)
        return {place: str(place) for place in _spread(self.images, -(-count // shards))}

    def _extent(self, trainer: Trainer) -> tuple[int, int]:
        """How many images a validation has, and in how many shards. If the loader does not say, the first serve."""
        loaders = trainer.val_dataloaders
        loaders = [*loaders.values()] if isinstance(loaders, dict) else loaders
        batches = trainer.num_val_batches
        if not 0 <= self.dataloader < len(batches):
            raise UserError(f"dataloader is {self.dataloader}, but there are {len(batches)}, counted from 0.")
        loader: Any = loaders[self.dataloader] if isinstance(loaders, list | tuple) else loaders
        shards = getattr(getattr(loader, "sampler", None), "num_replicas", 1)
        if not (getattr(loader, "batch_size", None) and isinstance(loader.dataset, Sized)):
            return self.images, shards
        return int(min(len(loader.dataset), batches[self.dataloader] * loader.batch_size * shards)), shards

    def use(self, trainer: Trainer, host: LightningModule, model: Classifier, samples: list[Sample]) -> None:
        raise NotImplementedError

    def results(self, model: Classifier, samples: list[Sample]) -> list[Result]:
        return sorted(self.attack.run(model, samples, seed=self.seed), key=lambda result: int(result.id))

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._samples, self._passed = [], 0
        self._places = self.places(trainer) if not trainer.sanity_checking else {0: "0"}

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx != self.dataloader or len(self._samples) == len(self._places):
            return
        images, first = self.images_in(batch), self._passed
        self._passed += len(images)
        if rows := [place - first for place in self._places if first <= place < self._passed]:
            pairs = zip(rows, self.checked(images[rows]), self.labels_in(batch)[rows].tolist(), strict=True)
            self._samples += [Sample(self._places[first + row], image, label) for row, image, label in pairs]

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        samples, self._samples = self._samples, []
        if not trainer.sanity_checking:
            with isolate_rng():  # The host's forward pass may draw random numbers even in eval mode.
                self.use(trainer, pl_module, self.classifier(pl_module), samples)


def _spread(wanted: int, count: int) -> list[int]:
    """One place from each of `wanted` equal stretches, since validation images often come a class at a time."""
    ends = [n * count // wanted for n in range(wanted + 1)]
    return [first + stable_hash(first) % (last - first) for first, last in itertools.pairwise(ends) if last > first]
