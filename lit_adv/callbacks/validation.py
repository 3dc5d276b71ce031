"""Attacking the first validation images, without a trace on the host."""

from collections.abc import Sized
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng

from lit_adv.attacks.base import Attack
from lit_adv.attacks.doodle import Doodle
from lit_adv.callbacks.guest import Guest
from lit_adv.data.samples import Sample
from lit_adv.errors import require_at_least
from lit_adv.models.classifier import Classifier
from lit_adv.runs.result import Result


class ValidationAttack(Guest):
    """The images come from the batches that pass by: iterating a DataLoader would draw from the host's seed.

    Args:
        attack: Any of ours. By default, a doodle with 60 passes.
        images: How many, over all processes.
        dataloader: Which of several validation loaders.
        seed: The attack's. It is the same in every epoch.
    """

    needs_images_of = "val"

    def __init__(
        self, attack: Attack | None = None, images: int = 8, dataloader: int = 0, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_at_least(1, images=images)
        self.attack = Doodle(max_passes=60) if attack is None else attack
        self.images, self.dataloader, self.seed = images, dataloader, seed
        self._samples: list[Sample] = []

    def places(self, trainer: Trainer) -> range:
        """Where this process's first images stand among all. A DistributedSampler deals them out in turn."""
        loaders = trainer.val_dataloaders
        loader = loaders[self.dataloader] if isinstance(loaders, list | tuple) else loaders
        dataset = getattr(loader, "dataset", None)
        # Past the data set's end, the sampler repeats images.
        count = min(self.images, len(dataset)) if isinstance(dataset, Sized) else self.images
        return range(trainer.global_rank, count, trainer.world_size)

    def use(self, trainer: Trainer, host: LightningModule, model: Classifier, samples: list[Sample]) -> None:
        raise NotImplementedError

    def results(self, model: Classifier, samples: list[Sample]) -> list[Result]:
        return sorted(self.attack.run(model, samples, seed=self.seed), key=lambda result: int(result.id))

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._samples = []

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if dataloader_idx == self.dataloader and (wanted := self.places(trainer)[len(self._samples) :]):
            images, labels = self.checked(self.images_in(batch)[: len(wanted)]), self.labels_in(batch).tolist()
            self._samples += [Sample(str(n), *pair) for n, *pair in zip(wanted, images, labels, strict=False)]

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        samples, self._samples = self._samples, []
        if not trainer.sanity_checking:
            with isolate_rng():  # The host's forward pass may draw random numbers even in eval mode.
                self.use(trainer, pl_module, self.classifier(pl_module), samples)
