"""Other libraries' black-box attacks, on one interface. Each is imported only when it is called."""

import contextlib
import importlib.util
from collections.abc import Callable
from functools import partial
from unittest import mock

import torch
from torch import Tensor, nn

STEP, MAX_L2 = 0.2, 5.0

# From a model of [0, 1] RGB, images, labels and a budget to attacked images.
Peer = Callable[[nn.Module, Tensor, Tensor, int], Tensor]


def art_simba(model: nn.Module, images: Tensor, labels: Tensor, budget: int, basis: str = "px") -> Tensor:
    """It takes two queries a direction."""
    from art.attacks.evasion import SimBA
    from art.estimators.classification import PyTorchClassifier

    probabilities = nn.Sequential(model, nn.Softmax(1)).eval()
    target = PyTorchClassifier(probabilities, nn.CrossEntropyLoss(), images.shape[1:], 1000, clip_values=(0, 1))
    attack = SimBA(target, basis, max_iter=budget // 2, epsilon=STEP, freq_dim=28, stride=7, verbose=False)
    return torch.from_numpy(attack.generate(images.cpu().numpy())).to(images.device)


def authors_simba(model: nn.Module, images: Tensor, labels: Tensor, budget: int, pixels: bool = True) -> Tensor:
    """cg563/simple-blackbox-attack, with as many directions as ART gets. It expects a GPU, and normalises."""
    from simba import SimBA

    attack, side = SimBA(model, "imagenet", images.shape[-1]), images.shape[-1]
    attack.normalize = lambda x: x
    with (
        mock.patch.object(Tensor, "cuda", lambda x: x.to(images.device)),
        contextlib.redirect_stdout(None),
        torch.no_grad(),
    ):
        basis = {"freq_dims": side} if pixels else {"freq_dims": 28, "order": "strided"}
        found = attack.simba_batch(
            images.cpu(), labels.cpu(), budget // 2, stride=7, epsilon=STEP, pixel_attack=pixels, **basis
        )
    return found[0].to(images.device)


def torchattacks_square(model: nn.Module, images: Tensor, labels: Tensor, budget: int) -> Tensor:
    """With the authors' `p_init`, which is not its default."""
    from torchattacks import Square

    seed = int(torch.randint(2**31, ()))
    return Square(model, norm="L2", eps=MAX_L2, n_queries=budget, p_init=0.1, seed=seed)(images, labels)


_PEERS: dict[str, tuple[str, Peer]] = {
    "art-simba": ("art", art_simba),
    "authors-simba": ("simba", authors_simba),
    "art-simba-dct": ("art", partial(art_simba, basis="dct")),
    "authors-simba-dct": ("simba", partial(authors_simba, pixels=False)),
    "torchattacks-square": ("torchattacks", torchattacks_square),
}
# No peer has NES, Bandits or a region. Square is the best that they have beside our own two attacks.
RIVALS = {"simba": ["art-simba", "authors-simba"], "simba-dct": ["art-simba-dct", "authors-simba-dct"]} | {
    name: ["torchattacks-square"] for name in ("square", "adaptive", "guided")
}
INSTALLED = {name: peer for name, (module, peer) in _PEERS.items() if importlib.util.find_spec(module)}
