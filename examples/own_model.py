"""lit-adv's callbacks in a project of your own: a small CNN that tells squares from discs.

Run `python examples/own_model.py [FOLDER]`, then `tensorboard --logdir FOLDER` to see the pictures.
"""

import sys

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from lit_adv import Classifier, Doodle
from lit_adv.callbacks import DoodleAugmentation, PictureLogger, ResultWriter, RobustnessMonitor
from lit_adv.data.samples import Sample

MEAN, STD, SIDE = (0.6, 0.6, 0.6), (0.25, 0.25, 0.25), 32


class ShapeNet(LightningModule):
    classes = ("square", "disc")

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(16, 2)),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("accuracy", (self(batch[0]).argmax(1) == batch[1]).float().mean(), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.01)


def shapes(count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Images in [0, 1], and their labels."""
    random = torch.rand(6, count, 1, 1, generator=torch.Generator().manual_seed(seed))
    labels = torch.arange(count) % 2
    x, y = torch.arange(SIDE) - 12 - 8 * random[0], torch.arange(SIDE)[:, None] - 12 - 8 * random[1]
    inside = torch.where(labels.view(-1, 1, 1) == 1, x.hypot(y), x.abs().maximum(y.abs())) < 6 + 4 * random[2]
    return torch.where(inside[:, None], 0.5 * random[3:].transpose(0, 1), 0.9), labels


def loader(count: int, seed: int, shuffle: bool = False) -> DataLoader:
    images, labels = shapes(count, seed)
    return DataLoader(TensorDataset((images - MEAN[0]) / STD[0], labels), batch_size=32, shuffle=shuffle)


def main(folder: str = "runs/own-model") -> None:
    doodle, watched = Doodle(width=1, max_passes=40), {"monitor": "attack_robust_accuracy", "mode": "max"}
    callbacks = [
        DoodleAugmentation(doodle=doodle, mean=MEAN, std=STD),
        RobustnessMonitor(doodle, images=8, mean=MEAN, std=STD),
        PictureLogger(doodle, images=3, every_n_epochs=2, mean=MEAN, std=STD),
        ModelCheckpoint(**watched),
        EarlyStopping(**watched),
    ]
    model = ShapeNet()
    trainer = Trainer(default_root_dir=folder, max_epochs=4, devices=1, callbacks=callbacks, log_every_n_steps=8)
    trainer.fit(model, loader(512, seed=0, shuffle=True), loader(64, seed=1))

    # A run folder, as lit-adv attack would write it.
    images, labels = shapes(6, seed=2)
    samples = [Sample(f"shape-{n}", image, int(labels[n])) for n, image in enumerate(images)]
    doodle.bind(Classifier(model, model.classes, MEAN, STD), samples)
    Trainer(logger=False, devices=1, callbacks=[ResultWriter(f"{trainer.log_dir}/attack")]).predict(doodle)
    print(f"The report is {trainer.log_dir}/attack/report/report.html")


if __name__ == "__main__":
    main(*sys.argv[1:])
