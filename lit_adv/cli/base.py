"""What the commands share: LightningCLI with shipped configs, short errors and little noise."""

import json
import logging
import re
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from jsonargparse import Namespace, set_parsing_settings
from lightning import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities import disable_possible_user_warnings
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from PIL import Image

from lit_adv.cli.configs import find_config, read_config
from lit_adv.cli.foreign import require_no_code
from lit_adv.cli.mistakes import explain
from lit_adv.errors import UserError, gist
from lit_adv.files import marked_config
from lit_adv.models.sources import import_from_working_directory


class _OptionError(Exception):
    """Not a ValueError, which jsonargparse would catch and wrap again."""


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise _OptionError(message) from ex

    def refuse_blanks(self, config: Namespace) -> None:
        """Parsing lets null pass for any type. The setting that stops it would also spoil the dumped configs."""
        set_parsing_settings(unset_sentinel=True)
        try:
            self.validate(Namespace({key: value for key, value in vars(config).items() if key != "config"}))
        except TypeError as error:
            self.error(str(error), error)
        finally:
            set_parsing_settings(unset_sentinel=False)


class _StopAtOnce(Callback):
    """Lightning's own handler of SIGTERM waits for all processes and for a step to end, and `predict` ignores it."""

    def on_predict_start(self, *_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)

    def on_train_start(self, *_: Any) -> None:
        self.on_predict_start()

    def on_test_start(self, *_: Any) -> None:
        self.on_predict_start()


class Command(LightningCLI):
    """Parses `arguments` into `config` and seeds. A subclass adds its options and builds its own objects."""

    name: str
    when_out_of_memory: str

    def __init__(self, arguments: list[str], **trainer_defaults: Any) -> None:
        _quieten_libraries()
        import_from_working_directory()
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"  # Lightning's "auto" would also pick MPS.
        super().__init__(
            args=arguments,
            run=False,
            parser_class=_Parser,
            parser_kwargs={
                "prog": f"lit-adv {self.name}",
                "usage": "%(prog)s [options]",
                "description": self.__doc__,
                "allow_abbrev": False,
            },
            trainer_defaults={
                "accelerator": accelerator,
                "devices": 1,
                "enable_model_summary": False,
                **trainer_defaults,
            },
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        self.add_options(parser)
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in self.trainer_defaults.items()})

    def add_options(self, parser: LightningArgumentParser) -> None:
        raise NotImplementedError

    def expand(self, option: str, value: Any) -> Any:
        """The full form of an option's value, for options that take a short one."""
        return value

    def option_names(self) -> list[str]:
        return list(self.parser.get_defaults().keys())

    def parse_arguments(self, parser: Any, args: Any) -> None:
        try:
            self.config = parser.parse_args(list(self._expanded(args)))
            parser.refuse_blanks(self.config)
        except _OptionError as error:
            raise UserError(
                f"{explain(str(error), self.option_names())}\nlit-adv {self.name} --help lists the options."
            ) from None

    def instantiate_classes(self) -> None:
        """Left to the command, which checks its input before it builds anything."""

    def build_trainer(self, callbacks: list[Any], **overrides: Any) -> Trainer:
        settings = self.parser.instantiate(Namespace(trainer=self.config.trainer)).trainer.as_dict()
        own = settings["callbacks"] or []
        settings["callbacks"] = (own if isinstance(own, list) else [own]) + callbacks + [_StopAtOnce()]
        try:
            return Trainer(**settings | overrides)
        except (MisconfigurationException, ValueError) as error:
            raise UserError(f"{gist(error)}.\nCheck the --trainer options.") from error

    @contextmanager
    def running(self, trainer: Trainer) -> Iterator[None]:
        """Around the `trainer`'s work: short messages for what can end it early."""
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            try:
                yield
            except BaseException:
                if trainer.strategy.launcher is not None:  # Or the processes that it has started would go on.
                    trainer.strategy.launcher.kill(signal.SIGKILL)
                raise
        except SystemExit as error:  # Lightning turns a KeyboardInterrupt into this.
            raise KeyboardInterrupt from error
        except MisconfigurationException as error:
            raise UserError(f"{gist(error)}.\nCheck the --trainer options.") from error
        except torch.OutOfMemoryError as error:
            raise UserError(f"The GPU is out of memory.\n{self.when_out_of_memory}") from error
        finally:
            signal.signal(signal.SIGTERM, before)

    def config_text(self) -> str:
        """All settings, as a file that `--config` takes."""
        return marked_config(self.name, self.parser.dump(self.config, skip_unset=False))

    def _expanded(self, arguments: list[str]) -> Iterator[str]:
        words = iter(arguments)
        for word in words:
            option, equals, value = word.partition("=")
            if option not in ("-c", "--config", "--attack", "--attack.help"):
                yield word
                continue
            if not equals and (value := next(words, "")) == "":
                yield word
            elif option in ("-c", "--config"):
                settings = read_config(path := find_config(value))
                require_no_code(path, settings, arguments)
                settings = {key: self.expand(key, setting) for key, setting in settings.items()}
                yield f"--config={json.dumps(settings, default=str, ensure_ascii=False)}"
            else:
                yield f"{option}={self.expand(option.removeprefix('--'), value)}"


def _quieten_libraries() -> None:
    logging.getLogger("lightning.fabric.utilities.seed").setLevel(logging.WARNING)
    notices = re.compile("available|Tip|LOCAL_RANK|Restor|Loaded model|Loading `|stopped")
    for name in ("utilities.rank_zero", "accelerators.cuda"):
        logging.getLogger(f"lightning.pytorch.{name}").addFilter(lambda record: not notices.search(record.getMessage()))
    disable_possible_user_warnings()
    # Neither is anything that a user can act on: the folder holds the config, and the rest is Lightning's own.
    warnings.filterwarnings("ignore", r"Checkpoint directory .* is not empty|`isinstance\(treespec")
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # The reader names the file.
