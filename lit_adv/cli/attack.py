"""`lit-adv attack`."""

import inspect
import pydoc
import re
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from lit_adv.attacks import ATTACKS
from lit_adv.attacks.base import Attack, require_plain_trainer
from lit_adv.callbacks.progress import AttackProgress
from lit_adv.callbacks.writer import Heading, ResultWriter
from lit_adv.cli.base import Command
from lit_adv.data.reader import Reader
from lit_adv.data.selection import AttackData
from lit_adv.errors import UserError, did_you_mean
from lit_adv.models.classifier import Classifier
from lit_adv.report.text import describe
from lit_adv.runs.folder import REPORT
from lit_adv.runs.sources import Listing, describe_sources, listing_for
from lit_adv.seeding import stable_hash


class AttackCommand(Command):
    """Attack a classifier, and write each result to a run folder. The same command again resumes.
    `--attack.help doodle` lists an attack's own options."""

    name, when_out_of_memory = "attack", "The model itself does not fit: free some, or choose another device."

    def add_options(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--model",
            type=str,
            default="resnet18.tv_in1k",
            help="A timm name, a Hugging Face classifier, a checkpoint from fit, an .onnx file or module:function.",
        )
        parser.add_argument("--out", type=str | None, help="The run folder. By default, one under runs/.")
        parser.add_subclass_arguments(
            Attack,
            "attack",
            default={"class_path": ATTACKS["doodle"]},
            metavar="NAME",
            help=f"{', '.join(ATTACKS)}, or the class path of your own. --attack.OPTION sets its options.",
        )
        parser.add_class_arguments(AttackData, "data", instantiate=False)

    def option_names(self) -> list[str]:
        attacks: list[Any] = [pydoc.locate(path) for path in ATTACKS.values()]
        own = [f"attack.{name}" for attack in attacks for name in inspect.signature(attack).parameters]
        return [name for name in super().option_names() if not name.startswith("attack.")] + own

    def expand(self, option: str, value: Any) -> Any:
        if option == "model" and isinstance(value, dict):
            raise UserError("That config describes a model to train.\nGive it to lit-adv fit.")
        if option not in ("attack", "attack.help"):
            return value
        if isinstance(value, dict):
            named = {"class_path": self.expand(option, value["class_path"])} if "class_path" in value else {}
            return value | named
        if value in ATTACKS or "." in str(value):
            return ATTACKS.get(value, value)
        raise UserError(
            f"There is no attack {value}.{did_you_mean(str(value), ATTACKS)}\nThe attacks are {', '.join(ATTACKS)}."
        )


def main(arguments: list[str]) -> None:
    command = AttackCommand(arguments, logger=False, enable_checkpointing=False)
    config, seed = command.config, int(command.config.seed_everything)
    attack = command.parser.instantiate(Namespace(attack=config.attack)).attack
    data = AttackData(**config.data)
    model = Classifier.load(config.model, data.mean, data.std)
    listing = listing_for(data, model, seed)
    settings = _settings(config, attack, model, listing)
    seen, sources = len(listing.found) - len(listing.files), describe_sources(config.model, data)
    heading = Heading(command.config_text(), settings, {"seen_in_training": seen, "sources": sources})
    writer = ResultWriter(config.out or _default_folder(config, settings), heading)
    has_bar = config.trainer.enable_progress_bar is not False
    trainer = command.build_trainer([writer, *[AttackProgress(writer, len(listing.files), data.limit)] * has_bar])
    require_plain_trainer(trainer)  # Now, before Lightning starts processes and the folder is made.

    attack.bind(model, Reader(listing.files, listing.labels, listing.preprocessing), data.limit, seed)
    with command.running(trainer):
        trainer.predict(attack, return_predictions=False)
    if trainer.is_global_zero:
        path, summary = writer.folder.path, writer.folder.summary()
        print(describe(summary))
        print(f"Results   {path}" + (f"\nReport    {path / REPORT / 'report.html'}" if summary["attacked"] else ""))


def _settings(config: Namespace, attack: Attack, model: Classifier, listing: Listing) -> dict[str, Any]:
    """All that the results depend on. The model and the images may move, but not change."""
    digest = stable_hash([(file.id, file.class_name, file.bytes) for file in listing.found])
    return {
        **attack.settings(config.attack.class_path, dict(config.attack.get("init_args", {}).items()), model),
        **{f"data.{key}": value for key, value in config.data.items()},
        "data.root": f"{len(listing.found)} images (listing {digest:016x})",
        "data.preprocessing": str(listing.preprocessing),
        "data.labels": bool(config.data.labels),
        "seed_everything": config.seed_everything,
    }


def _default_folder(config: Namespace, settings: dict[str, Any]) -> Path:
    """Named after the settings, so that the same command resumes and another starts afresh."""
    names = {path: name for name, path in ATTACKS.items()}
    attack = names.get(config.attack.class_path, config.attack.class_path.rpartition(".")[2])
    model = re.sub(r"\W+", "-", "-".join(Path(config.model).parts[-2:]).removesuffix(".ckpt")).strip("-")
    return Path("runs") / f"{attack}-{model}-{stable_hash(sorted(settings.items())) >> 32:08x}"
