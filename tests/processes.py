"""`lit-adv` in processes of its own."""

import functools
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
TIMEOUT = 300


def start(arguments, cwd, program=(sys.executable, "-m", "lit_adv"), **variables):
    Path(cwd).mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | variables
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # A shell's background job ignores Ctrl-C, and would pass that on.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen([*map(str, (*program, *arguments))], cwd=cwd, env=environment, preexec_fn=heed, **output)


def finish(process, status=0):
    """What it has printed."""
    try:
        output = process.communicate(timeout=TIMEOUT)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def on_loopback():
    """The variables by which nodes find each other."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
