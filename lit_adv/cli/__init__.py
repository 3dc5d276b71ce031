"""The `lit-adv` command. Nothing slow is imported until a command is chosen."""

import argparse
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from lit_adv.errors import UserError

_COMMANDS = {
    "fit": "fine-tune a classifier, as in: lit-adv fit --config finetune.yaml",
    "attack": "attack a classifier, as in: lit-adv attack --attack doodle",
    "report": "write a page, tables and plots of one run or of several",
    "transfer": "try a run's attacks on other models, and after JPEG and resizing",
    "insights": "find doodles that turn a whole class into another",
    "draw": "serve a page on which people copy a run's doodles, or try their own",
    "sheets": "export a run's doodles, for people to copy in an image editor",
    "score": "score such copies, or those of a simulated hand",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="lit-adv",
        description="Fine-tune image classifiers and test their robustness.",
        epilog="lit-adv COMMAND --help lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"lit-adv {version('lit-adv')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    # We check its loading reports ourselves. It reads this once, and Lightning imports it.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

    try:
        importlib.import_module(f"lit_adv.cli.{command}").main(arguments[1:])
    except UserError as error:
        print(f"lit-adv {command}: error: {error}", file=sys.stderr)
        return _failed(2)
    except OSError as error:  # No permission, no space, and the like.
        print(f"lit-adv {command}: error: {error}\nMend that and repeat the command.", file=sys.stderr)
        return _failed(1)
    except KeyboardInterrupt:
        hint = " Finished work is kept, and the same command resumes." * (command in ("fit", "attack"))
        print(f"lit-adv {command}: stopped.{hint}", file=sys.stderr)
        return _failed(130)
    except Exception:
        if _has_peers():
            traceback.print_exc()
            _failed(1)
        raise
    return 0


def _has_peers() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return distributed is not None and distributed.is_available() and distributed.is_initialized()


def _failed(status: int) -> int:
    """An orderly exit may wait for the other processes, while they wait for this one. They notice a sudden one."""
    if _has_peers():
        sys.stdout.flush()
        os._exit(status)
    return status
