"""What the commands that read run folders share."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

import torch

from lit_adv.errors import UserError, did_you_mean, gist
from lit_adv.runs.run import Run
from lit_adv.seeding import stable_hash


class ReadingParser(argparse.ArgumentParser):
    """Takes `runs` run folders, in argparse's terms."""

    def __init__(self, command: str, description: str, runs: int | str) -> None:
        self.command, self.options = command, list[str]()
        super().__init__(f"lit-adv {command}", description=description, allow_abbrev=False)
        self.add_argument("runs", nargs=runs, metavar="RUN", help="A folder that lit-adv attack has written.")

    def add_out(self) -> None:
        self.add_argument("--out", help=f"The folder to write. By default RUN/{self.command}, or one under runs/.")

    def add_model(self, option: str = "--model") -> None:
        self.add_argument(option, help="The run's own model, if it has moved or is a module:function.")
        default = "cuda" if torch.cuda.is_available() else "cpu"
        self.add_argument("--device", type=_device, default=default, help="By default, CUDA if there is one.")

    def add_argument(self, *names: Any, **settings: Any) -> argparse.Action:
        self.options += names
        return super().add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        unknown = message.partition("unrecognized arguments: ")[2].replace("=", " ").split()
        hint = did_you_mean(unknown[0], self.options) if unknown else ""
        raise UserError(f"{message}.{hint}\n{self.prog} --help lists the options.")

    def folder(self, options: argparse.Namespace, runs: list[Run]) -> Path:
        if options.out:
            return Path(options.out).expanduser()
        if len(runs) == 1:
            return runs[0].path / self.command
        return Path("runs") / f"{self.command}-{stable_hash([str(run.path.resolve()) for run in runs]) >> 32:08x}"


def _device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise argparse.ArgumentTypeError(f"there is no {name} here ({gist(error)})") from error
