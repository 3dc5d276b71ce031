"""Reading weights without running anyone's code."""

import argparse
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from torch import Tensor, nn

from lit_adv.errors import UserError, did_you_mean, gist, some


def read_weights(path: Path) -> dict[str, Any]:
    """The dictionary in a safetensors or `torch.save` file."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.\nCheck the path.")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):  # Training scripts save their options.
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is not a file of plain tensors: it is of another kind, or holds Python objects that could "
            "run code.\nIf you trust it, load it yourself and save its state_dict alone with torch.save."
        ) from error
    except Exception as error:  # A damaged file fails in many ways.
        raise UserError(f"{path} is damaged or holds no weights: {gist(error)}.\nGet a new copy.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}.\nSave the model's state_dict instead.")
    return content


def load_strictly(network: nn.Module, state: dict[str, Tensor], source: str, skip: tuple[str, ...] = ()) -> None:
    """Loads every weight of `network` but those whose keys start with one of `skip`, or none at all."""

    def needed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
        counter = "num_batches_tracked"  # Older files lack it, and it does not affect the output.
        return {k: v for k, v in weights.items() if not k.startswith(skip) and not k.endswith(counter)}

    wanted, given = needed(network.state_dict()), needed(state)
    faults = {
        "missing": [key for key in wanted if key not in given],
        "unexpected": [key for key in given if key not in wanted],
        "of another shape": [key for key in wanted if key in given and given[key].shape != wanted[key].shape],
    }
    if any(faults.values()):
        details = "".join(f"  {fault}: {some(keys)}\n" for fault, keys in faults.items() if keys)
        raise UserError(
            f"The weights in {source} do not fit the network.\n{details}"
            "Check that the file is whole and was made for this architecture."
        )
    network.load_state_dict(given, strict=False)


def require_timm_name(name: str) -> None:
    """Refuses all but timm's built-in names, among them its `hf-hub:` and `local-dir:` sources."""
    if ":" in name or not timm.is_model(name):
        hint = did_you_mean(name, timm.list_models())
        raise UserError(f"timm has no model {name}.{hint}\ntimm.list_models() gives the names.")
    architecture = name.partition(".")[0]
    tagged = timm.list_pretrained(f"{architecture}.*")
    if name != architecture and name not in tagged:
        raise UserError(f"timm has no weights {name}.{did_you_mean(name, tagged)}\nIt has {some(tagged, 8)}.")


def require_trained(report: dict[str, Any], name: str, role: str) -> None:
    """transformers fills in missing weights at random, and only says so in its loading `report`."""
    if missing := report["missing_keys"]:
        raise UserError(
            f"{name} is no trained {role}: it has no weights for {some(sorted(missing))}.\n"
            "Choose a model that was trained for this task."
        )


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The hub's clients share no error class.
        raise UserError(
            f"Could not get {name} from the Hugging Face hub: {gist(error)}.\n"
            "Check the name and the connection, or use a local copy."
        ) from error
