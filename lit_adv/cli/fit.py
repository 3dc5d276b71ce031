"""`lit-adv fit`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.loggers import CSVLogger

from lit_adv.callbacks.checkpoints import BEST, LAST, WholeFileIO, best_and_last
from lit_adv.cli.base import Command
from lit_adv.data.training import TrainingData
from lit_adv.errors import UserError, some
from lit_adv.files import CONFIG, write_text
from lit_adv.models.checkpoint import read_checkpoint
from lit_adv.models.finetune import FineTuner
from lit_adv.runs.ownership import claim, require_same_settings
from lit_adv.seeding import stable_hash

_SCORES = "scores.json"


class Fit(Command):
    """Fine-tune a classifier, then score it on held-out images. The same command again resumes."""

    name, when_out_of_memory = "fit", "Repeat with a smaller --data.batch_size."

    def add_options(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str, default="checkpoints/finetune", help="Where checkpoints go.")
        parser.add_argument("--ckpt_path", type=str | None, help="Resume from this, not from OUT/last.ckpt.")
        parser.add_class_arguments(FineTuner, "model", skip={"classes", "image_size"}, instantiate=False)
        parser.add_class_arguments(TrainingData, "data", instantiate=False)


def main(arguments: list[str]) -> None:
    command = Fit(arguments, max_epochs=10)
    config, out = command.config, Path(command.config.out).expanduser()
    data = TrainingData(**config.data)
    module = FineTuner(data.classes, config.data.image_size, **config.model)
    settings = _settings(config, data)
    trainer = command.build_trainer(
        [*best_and_last(out), _KeepSettings(settings)],
        **({"logger": CSVLogger(out, name="logs")} if config.trainer.logger in (None, True) else {}),
        **({} if config.trainer.plugins else {"plugins": [WholeFileIO()]}),
    )

    if trainer.precision in ("16-true", "bf16-true", "64-true"):
        raise UserError("A checkpoint keeps its weights in 32 bits.\nUse --trainer.precision bf16-mixed or 16-mixed.")

    with command.running(trainer), ExitStack() as stack:
        start = _starting_point(out, config.ckpt_path, settings)
        if start is None:
            module.load_pretrained()
        if trainer.is_global_zero:
            stack.enter_context(claim(out, command.name, (BEST, LAST, _SCORES)))
            write_text(out / CONFIG, command.config_text())
        if start is None or not _is_finished(start, trainer):
            trainer.fit(module, datamodule=data, ckpt_path=start, weights_only=True)
        best = next((path for path in (out / BEST, out / LAST, start) if path and path.exists()), None)
        scores = trainer.test(module, datamodule=data, ckpt_path=best, verbose=False, weights_only=True)
        if trainer.is_global_zero:
            # Lightning reads a whole number as a count of batches, and a float as a share.
            whole = isinstance(trainer.limit_test_batches, float) and trainer.limit_test_batches == 1
            _report(dict(scores[0]) if whole else None, data, best, out)


def _settings(config: Any, data: TrainingData) -> dict[str, Any]:
    """What must not change within a fit. The images are told by their content, since they may have moved."""
    settings = {key: value for key, value in config.items() if key.startswith(("model.", "data.", "seed_"))}
    del settings["data.num_workers"]
    splits = data.state_dict()["splits"]
    members = sorted((f.class_name, splits[name][f.id]) for name, files in data.splits.items() for f in files)
    return settings | {"data.root": f"{len(members)} images (contents {stable_hash(members):016x})"}


def _starting_point(out: Path, asked: str | None, settings: dict[str, Any]) -> Path | None:
    """The checkpoint to resume from. Any that this fit would replace must be its own."""
    found = [Path(asked).expanduser()] if asked else []
    found += [path for path in (out / LAST, out / BEST) if path.exists()]
    for path in found:
        require_same_settings(read_checkpoint(path).get("settings", {}), settings, path)
    return found[0] if found else None


def _is_finished(checkpoint: Path, trainer: Trainer) -> bool:
    """Lightning would find this out too, but only after the features have been computed."""
    progress = read_checkpoint(checkpoint)["loops"]["fit_loop"]["epoch_progress"]["current"]
    return 0 <= (trainer.max_epochs or -1) <= progress["processed"]


def _report(scores: dict[str, float] | None, data: TrainingData, best: Path | None, out: Path) -> None:
    sizes = {split: len(files) for split, files in data.splits.items()}
    print(f"{len(data.classes)} classes ({some(data.classes)}), {sizes['train']} training images")
    if data.unreadable:
        print(f"Unreadable images, left out: {len(data.unreadable)} ({some(data.unreadable)})")
    if repeated := data.repeated:
        print(f"Copies of held-out images, left out: {len(repeated)} ({some(repeated)})")
    if scores is None:
        print("No test score: the --trainer options cut the test short.")
    else:
        facts = {f"{split}_images": size for split, size in sizes.items()} | {"unreadable": data.unreadable}
        write_text(out / _SCORES, json.dumps(scores | facts, indent=2))
        print(
            f"Test accuracy: {scores['test_accuracy']:.1%} on {sizes['test']} held-out images "
            f"({scores['test_class_accuracy']:.1%} as the mean of the classes)"
        )
    if best:
        print(f"Attack it with: lit-adv attack --attack doodle --model {best} --data.limit 10")


class _KeepSettings(Callback):
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["settings"] = self.settings
