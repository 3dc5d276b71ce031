"""Opening the checkpoints that `lit-adv fit` writes."""

from pathlib import Path
from typing import Any

from lit_adv.errors import UserError
from lit_adv.models.finetune import CHECKPOINT_FORMAT, FineTuner
from lit_adv.models.weights import load_strictly, read_weights


def read_checkpoint(path: Path) -> dict[str, Any]:
    checkpoint = read_weights(path)
    if "lit_adv" not in checkpoint:
        raise UserError(
            f"{path} is not a checkpoint from lit-adv fit, so its architecture is unknown.\n"
            "Load it in a function of your own, and pass that as --model package.module:function."
        )
    if (version := checkpoint["lit_adv"]["format"]) > CHECKPOINT_FORMAT:
        raise UserError(f"{path} has format {version}, which is newer than this lit-adv.\nUpgrade lit-adv.")
    return checkpoint


def restore(checkpoint: dict[str, Any], source: str) -> FineTuner:
    """Unlike Lightning's `load_from_checkpoint`, this imports nothing that the file names."""
    settings = {key: value for key, value in checkpoint["hyper_parameters"].items() if not key.startswith("_")}
    module = FineTuner(**settings)
    module.on_load_checkpoint(checkpoint)
    load_strictly(module, checkpoint["state_dict"], source)
    return module
