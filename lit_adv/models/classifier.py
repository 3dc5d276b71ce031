"""The one interface to every model that is attacked."""

import copy
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lit_adv.data.images import Preprocessing
from lit_adv.errors import UserError, gist
from lit_adv.models.acceleration import frozen_copy
from lit_adv.models.compiling import Compiling
from lit_adv.models.labels import imagenet_classes, infer_classes, match_labels
from lit_adv.models.normalise import Normalise
from lit_adv.models.onnx import OnnxNetwork
from lit_adv.models.sources import Training, load_parts

_ROUNDING = 0.0051  # A service may give each probability with two decimals.


class Classifier(nn.Module):
    """A model from RGB batches in [0, 1] to float32 logits, with its class names and preprocessing.

    Args:
        network: A module or callable that gives logits or probabilities.
        classes: The class names, in the order of the scores.
        mean: Subtracted from the images before `network` sees them.
        std: Divides the images after that.
        preprocessing: How a photo becomes an input.
        name: What messages call the model.
    """

    @torch.inference_mode(False)  # Its tensors must serve gradients, wherever it was built.
    def __init__(
        self,
        network: Callable[[Tensor], Any],
        classes: Sequence[str] | None = None,
        mean: Sequence[float] = (0, 0, 0),
        std: Sequence[float] = (1, 1, 1),
        preprocessing: Preprocessing | None = None,
        name: str = "the model",
    ) -> None:
        super().__init__()
        self.network, self.name = network, name
        self.normalise = Normalise(mean, std)
        self.preprocessing = preprocessing or Preprocessing()
        self.training_data: Training | None = None
        # The user's own model may count its calls or cost money, so it is run as it is: not copied or probed.
        self.opaque = True
        self._classes = None if classes is None else list(classes)
        self._outputs: int | None = None
        self._gives_probabilities = torch.tensor(True)  # A tensor, so that a step need not wait for a GPU.
        self.dtype, self._file = torch.float32, ""
        self._compiling: Compiling | None = None
        self._copies: dict[Any, Classifier] | None = None  # Of a frozen copy, whose weights cannot have changed.
        if isinstance(network, nn.Module):
            self.normalise.to(next((tensor.device for tensor in _tensors(network.state_dict().values())), "cpu"))

    @classmethod
    @torch.inference_mode(False)
    def load(
        cls, source: str | os.PathLike[str], mean: Sequence[float] | None = None, std: Sequence[float] | None = None
    ) -> "Classifier":
        """A timm name, a Hugging Face classifier, a checkpoint from `fit`, an ONNX file or `module:function`.

        It comes in eval mode. `mean` and `std` are for the last two kinds, which do not say how to normalise.
        """
        with torch.random.fork_rng(devices=[]):  # Building a network draws initial weights.
            parts = load_parts(str(source))
        if (mean or std) and not parts.opaque:
            raise UserError(f"{source} has its own normalisation.\nLeave out the mean and std.")
        model = cls(
            parts.network, parts.classes, mean or parts.mean, std or parts.std, parts.preprocessing, str(source)
        )
        model.opaque, model.training_data, model._file = parts.opaque, parts.training, parts.file
        with suppress(NotImplementedError):  # A torch.export module has its mode built in.
            model.eval()
        return model

    @property
    def device(self) -> torch.device:
        return self.normalise.mean.device

    @property
    def own_size(self) -> tuple[int, int] | None:
        """The size of input that the model is known to want. A function does not say."""
        if isinstance(self.network, OnnxNetwork):
            return self.network.size
        return None if self.opaque else self.preprocessing.size

    @property
    def knows_classes(self) -> bool:
        """Whether `classes` can answer without asking the model."""
        return self._classes is not None or self._outputs is not None

    @property
    def classes(self) -> list[str]:
        """A model without names has ImageNet's if it gives 1,000 scores, and numbers otherwise."""
        if self._classes is not None:
            return self._classes
        if not self.knows_classes:
            with self.evaluating(), torch.no_grad():
                self(torch.zeros(1, 3, *self.preprocessing.size, device=self.device))
        return imagenet_classes() if self._outputs == 1000 else [str(n) for n in range(self._outputs or 0)]

    def label_indices(self, folders: list[str]) -> dict[str, int]:
        """The class index of each of the sorted `folders`. A model without names takes its names from them."""
        if self._classes is None:
            self._classes = infer_classes(folders)
        cure = "Rename them, fine-tune on them, or pass --data.labels false to take the model's predictions instead."
        return match_labels(folders, self._classes, self.name, cure)

    def class_index(self, name: int | str) -> int:
        """The index of a class that is given by index, by name or, for ImageNet, by synset."""
        if isinstance(name, int) and 0 <= name < len(self.classes):
            return name
        return match_labels([str(name)], self.classes, self.name, cure="Give one by name or index.")[str(name)]

    def forward(self, images: Tensor) -> Tensor:
        images = self.normalise(images)
        layout = torch.contiguous_format if self.opaque else torch.channels_last
        network = self._compiling or self.network
        with self._first_call(images.shape[2:]) if self._outputs is None else nullcontext():
            scores = self._checked(network(images.to(self.dtype, memory_format=layout)), images)
        return self._as_logits(scores) if self.opaque else scores

    def _as_logits(self, scores: Tensor) -> Tensor:
        """The logarithm of probabilities is a valid set of logits, so nothing is put through softmax twice.

        Logits can look like probabilities by chance, so the first row that does not settles it for all later ones.
        """
        slack = _ROUNDING * scores.shape[1]
        could_be = ((scores >= 0) & (scores <= 1 + _ROUNDING)).all() & ((scores.sum(1) - 1).abs() <= slack).all()
        self._gives_probabilities = could_be & self._gives_probabilities.to(scores.device)
        return torch.where(self._gives_probabilities, scores.clamp(min=torch.finfo().tiny).log(), scores)

    @contextmanager
    def _first_call(self, size: Sequence[int]) -> Iterator[None]:
        try:
            yield
        except (UserError, torch.OutOfMemoryError):
            raise
        except (RuntimeError, AssertionError, ValueError) as error:
            raise UserError(
                f"{self.name} failed on images of {size[1]}×{size[0]} on {self.device}: {gist(error)}.\n"
                "If it takes another size, pass --data.image_size. If another device, --trainer.accelerator."
            ) from error

    def _checked(self, output: Any, images: Tensor) -> Tensor:
        output = getattr(output, "logits", output)
        try:
            scores = torch.as_tensor(output).to(images.device, torch.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{self.name} returned a {type(output).__name__}.\nReturn a tensor of scores.") from error
        if scores.ndim != 2 or len(scores) != len(images) or scores.shape[1] < 2:
            raise UserError(
                f"{self.name} returned shape {tuple(scores.shape)} for {len(images)} images.\n"
                "Return a row for each image, with a score for each of two classes or more."
            )
        if self._classes is not None and scores.shape[1] != len(self._classes):
            raise UserError(
                f"{self.name} gives {scores.shape[1]} scores, but the labels imply {len(self._classes)} classes.\n"
                "Give the model a `classes` attribute, name the folders by index, or pass --data.labels false."
            )
        self._outputs = scores.shape[1]
        return scores

    @torch.inference_mode(False)
    def accelerated(self, size: tuple[int, int], dtype: torch.dtype = torch.float32) -> "Classifier":
        """A frozen copy that gives the same scores faster, up to the rounding of `dtype`.

        An attack makes one in each call, unless it is given one. So a loop of short calls should pass one.
        """
        if dtype == self.dtype and (self.opaque or self._copies is not None):
            return self
        copies, key = {} if self._copies is None else self._copies, (dtype, self.device)
        if key in copies:
            return copies[key]
        if not isinstance(self.network, nn.Module):
            raise UserError(f"{self.name} is not a torch module, so it cannot run in {dtype}.\nUse float32.")
        with self._first_call(size):
            network = frozen_copy(self.network, size).to(dtype)
        fast = copies[key] = copy.copy(self)
        fast._modules = {"network": network, "normalise": copy.deepcopy(self.normalise)}
        fast.dtype, fast._copies, fast._compiling = dtype, {}, None if self.opaque else Compiling(network)
        return fast

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Eval mode, with gradients and without autocast. Afterwards every layer is back in the mode that it had."""
        training = [layer for layer in self.modules() if layer.training]
        try:
            for layer in training:
                layer.training = False
            with torch.inference_mode(False), torch.enable_grad(), torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            for layer in training:
                layer.training = True

    def identity(self) -> str:
        """Changes when any weight does, but not when the model's file moves."""
        digest = hashlib.sha256(self._file.encode())
        for tensor in _tensors(self.state_dict().values()):
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        name = "a local copy" if Path(self.name).expanduser().exists() else self.name
        return f"{name} (contents {digest.hexdigest()[:12]})"

    def has_contents_of(self, identity: str) -> bool:
        """Under whatever name."""
        return self.identity().rpartition("(")[2] == identity.rpartition("(")[2]


def _tensors(state: Iterable[Any]) -> Iterator[Tensor]:
    """A quantised module's state dict also has tuples, dtypes and packed tensors."""
    for value in state:
        if isinstance(value, tuple):
            yield from _tensors(value)
        elif isinstance(value, Tensor):
            yield value.dequantize() if value.is_quantized else value
