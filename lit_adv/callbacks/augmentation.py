"""Hardening a model by drawing on its training images."""

from dataclasses import replace
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor

from lit_adv.attacks.doodle import Doodle
from lit_adv.attacks.screening import Case
from lit_adv.callbacks.guest import Guest
from lit_adv.data.images import size_of
from lit_adv.errors import UserError
from lit_adv.models.scoring import float32_logits
from lit_adv.seeding import generator_for, stable_hash
from lit_adv.strokes.doodles import Doodles
from lit_adv.strokes.sampling import random_doodles

_LEAST_INK = 0.2  # Random doodles have between this share of the bound and all of it.


class DoodleAugmentation(Guest):
    """Draws doodles on training images, in the batch and for its step alone.

    Args:
        share: Of the images.
        adversarial: Search for each doodle against the model as it stands. Otherwise they are random, and nearly free.
        doodle: Its curves, points, width, colour and max_ink say what to draw, and its max_passes what a search may
            cost. By default the attack's own, with 16 passes and a max_ink of 0.05.
        seed: With the epoch, the batch and the process, it fixes the doodles. The host's streams are not used.
    """

    needs_images_of = "train"

    def __init__(
        self, share: float = 0.5, adversarial: bool = False, doodle: Doodle | None = None, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= share <= 1:
            raise UserError(f"share is {share}, but must lie in [0, 1].")
        self.share, self.adversarial, self.seed = share, adversarial, seed
        self.doodle = Doodle(max_passes=16, max_ink=0.05) if doodle is None else doodle
        if self.doodle.class_images or self.doodle.also or self.doodle.target is not None:
            raise UserError("Augmentation draws against one model and image.\nLeave out class_images, also and target.")
        self._undo: tuple[Tensor, Tensor, Tensor] | None = None

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        images = self.images_in(batch)
        seed = stable_hash(self.seed, trainer.current_epoch, batch_idx, trainer.global_rank)
        generator = generator_for(seed, device=images.device)
        rows = (torch.rand(len(images), generator=generator, device=images.device) < self.share).nonzero().flatten()
        if not len(rows):
            return
        # Other augmentations may stray a little outside [0, 1], but a wrong mean and std are no little.
        plain = self.in_unit_range(images[rows])
        if batch_idx == 0:
            self.checked(images[rows].float().mean((2, 3), keepdim=True))
        drawn = self._searched(pl_module, plain, seed) if self.adversarial else self._random(plain, generator)
        self._undo = images, rows, images[rows]
        with torch.no_grad():
            images[rows] = self.normalise(drawn).to(images.dtype)

    def on_train_batch_end(self, *_: Any) -> None:
        """A hook can only change a batch in place, and the batch may be the data set's own memory."""
        if self._undo is not None:
            images, rows, original = self._undo
            with torch.no_grad():
                images[rows] = original
        self._undo = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_batch_end()

    def _random(self, images: Tensor, generator: torch.Generator) -> Tensor:
        def uniform(*shape: int) -> Tensor:
            return torch.rand(len(images), *shape, generator=generator, device=images.device)

        attack, size = self.doodle, size_of(images)
        doodles = random_doodles(uniform, 1, attack.curves, attack.points, size)[:, 0]
        count = 1 + (attack.curves * uniform(1)).long()
        doodles = replace(doodles, drawn=torch.arange(attack.curves, device=images.device) < count)
        ink = attack.ink_bound * (_LEAST_INK + (1 - _LEAST_INK) * uniform())
        return attack.pen.draw(images, attack.pen.within(doodles.coloured(attack.rgb), size, ink))

    def _searched(self, host: LightningModule, images: Tensor, seed: int) -> Tensor:
        """Each doodle leads away from the model's own prediction, so mixed or smoothed labels do not matter."""
        model = self.classifier(host)
        with isolate_rng(), model.evaluating():
            pairs = zip(images, float32_logits(model, images), strict=True)
            cases = [Case(str(n), image, int(logits.argmax()), logits) for n, (image, logits) in enumerate(pairs)]
            found = {
                each.case.id: each.doodle for each in self.doodle.find([model], iter(cases), size_of(images), seed)
            }
        return self.doodle.pen.draw(images, Doodles.cat([found[case.id][None] for case in cases])).detach()
