"""The LightningDataModule for fine-tuning."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities import rank_zero_only, suggested_max_num_workers
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler, TensorDataset
from torchvision import transforms
from tqdm.auto import tqdm

from lit_adv.data import caltech
from lit_adv.data.images import Preprocessing, UnreadableImageError, file_digest, read_image, to_tensor
from lit_adv.data.layouts import ImageFile, find_images, locate, require_class_folders
from lit_adv.data.reader import say_unreadable
from lit_adv.data.splits import Splits, split_images
from lit_adv.errors import UserError, require_at_least, require_positive, some
from lit_adv.hardware import fitting, images_at_once, in_batches
from lit_adv.team import Team


class TrainingData(LightningDataModule):
    """Class folders, split into train, val and test.

    Args:
        root: A folder of class folders, or caltech101 to download that data set.
        val_share: The share of each class that picks the best checkpoint, unless there is a val folder.
        test_share: The share of each class that gives the final score, unless there is a test folder.
        split_seed: Seeds the split alone, so that runs with different seeds hold out the same images.
        image_size: The side of the model's input.
        augment: Train on random crops and flips.
        batch_size: Images in a training step, over all devices.
        num_workers: Processes that decode images. By default, none on a CPU and up to 8 for each GPU.
    """

    def __init__(
        self,
        root: str = caltech.NAME,
        val_share: float = 0.1,
        test_share: float = 0.2,
        split_seed: int = 0,
        image_size: int = 224,
        augment: bool = False,
        batch_size: int = 64,
        num_workers: int | None = None,
    ) -> None:
        super().__init__()
        require_positive(val_share=val_share, test_share=test_share)
        require_at_least(1, image_size=image_size, batch_size=batch_size)
        require_at_least(0, num_workers=num_workers)
        if val_share + test_share >= 1:
            raise UserError("val_share and test_share leave nothing to train on: their sum must be below 1.")
        self.root = root
        self.val_share, self.test_share, self.split_seed = val_share, test_share, split_seed
        self.preprocessing = Preprocessing.paper((image_size, image_size))
        self.augment, self.batch_size, self._num_workers = augment, batch_size, num_workers
        self.unreadable: list[str] = []

    @cached_property
    def classes(self) -> list[str]:
        classes = require_class_folders(list(self._digests))
        if len(classes) < 2:
            raise UserError(
                f"Fine-tuning needs readable images of two classes or more, but {self.root} has "
                f"{', '.join(classes) or 'none'}.\nPoint --data.root at the parent of the class folders."
            )
        return classes

    @cached_property
    def splits(self) -> Splits:
        splits = split_images(self._digests, self.val_share, self.test_share, self.split_seed)
        if empty := [name for name, files in splits.items() if not files]:
            raise UserError(
                f"{self.root} has no images for the {' and '.join(empty)} split.\n"
                "Give each class three different images or more, in a train folder if there are split folders."
            )
        if untrained := sorted(set(self.classes) - {file.class_name for file in splits["train"]}):
            raise UserError(
                f"{self.root} has no training images of {some(untrained)}.\n"
                "Name each class's folder alike in every split, and give it images of its own in train."
            )
        return splits

    @property
    def repeated(self) -> list[str]:
        """The images that are left out, since a val or test folder has the same file."""
        kept = {file for files in self.splits.values() for file in files}
        return [file.id for file in self._digests if file not in kept]

    @property
    def num_workers(self) -> int:
        if self._num_workers is None and self.trainer and self.trainer.strategy.root_device.type == "cuda":
            return min(8, suggested_max_num_workers(self.trainer.num_devices))
        return self._num_workers or 0

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps of its data. Each split maps ids to digests of the files."""
        return {
            "root": str(locate(self.root).resolve()),
            "preprocessing": asdict(self.preprocessing),
            "splits": {name: {file.id: self._digests[file] for file in files} for name, files in self.splits.items()},
        }

    def train_dataloader(self) -> DataLoader:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")

    @cached_property
    def _digests(self) -> dict[ImageFile, str]:
        """Of the readable images. Decoding them all first keeps a bad file from ending a long fit."""
        files = find_images(locate(self.root))
        require_class_folders(files)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            digests = dict(zip(files, pool.map(_digest_if_readable, files), strict=True))
        self.unreadable = [file.id for file, digest in digests.items() if digest is None]
        return {file: digest for file, digest in digests.items() if digest is not None}

    def _loader(self, split: str) -> DataLoader:
        files, training = self.splits[split], split == "train"
        indices = {name: index for index, name in enumerate(self.classes)}
        labels = torch.tensor([indices[str(file.class_name)] for file in files])
        augmented = training and self.augment
        images = _Images([file.path for file in files], labels, self._augment if augmented else self.preprocessing)

        # Lightning would share held-out images among devices by repeating some, which would bend the score.
        order: dict[str, Any] = (
            {"shuffle": True} if training else {"sampler": DistributedSampler(images, 1, 0, shuffle=False)}
        )

        module: Any = self.trainer and self.trainer.lightning_module
        callbacks = getattr(self.trainer, "callbacks", ())
        wanted = augmented or any(getattr(callback, "needs_images_of", None) == split for callback in callbacks)
        devices = self.trainer.world_size if self.trainer else 1
        batch_size, count = max(1, round(self.batch_size / devices)), -(-len(files) // devices)
        if not wanted and getattr(module, "freeze_backbone", False):
            # Every epoch would give the same features, so they are served in place of the images.
            return DataLoader(TensorDataset(self._features(module, images, split), labels), batch_size, **order)
        return DataLoader(
            images,
            batch_size,
            **order,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=bool(module) and module.device.type == "cuda",
            # BatchNorm cannot train on a last batch of one.
            drop_last=training and count > batch_size > 1 and count % batch_size == 1,
        )

    def _features(self, module: Any, images: "_Images", split: str) -> Tensor:
        """Each process encodes a stretch of the images, and gets the others' features."""
        team, at_once = Team(module.trainer), images_at_once(module.device, self.preprocessing.size)
        own = range(len(images) * team.rank // team.size, len(images) * (team.rank + 1) // team.size)
        batches = DataLoader(images, at_once, sampler=own, num_workers=self.num_workers)
        progress = tqdm(batches, f"Features of the {split} images", leave=False, disable=team.rank > 0 or None)
        features = [part.cpu() for batch, _ in progress for part in in_batches(module.encode, batch, fitting(at_once))]
        return torch.cat([part for parts in team.gather(features) for part in parts])

    @property
    def _augment(self) -> Callable[[Image.Image], Tensor]:
        crop = transforms.RandomResizedCrop(self.preprocessing.size, scale=(0.5, 1))
        return transforms.Compose([crop, transforms.RandomHorizontalFlip(), to_tensor])


class _Images(Dataset):
    def __init__(self, paths: list[Path], labels: Tensor, prepare: Callable[[Image.Image], Tensor]) -> None:
        self.paths, self.labels, self.prepare = paths, labels, prepare

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.prepare(read_image(self.paths[index])), self.labels[index]


def _digest_if_readable(file: ImageFile) -> str | None:
    try:
        read_image(file.path)
    except UnreadableImageError as error:
        rank_zero_only(say_unreadable)(file.id, str(error))
        return None
    return file_digest(file.path)
