"""The commands that a wheel puts on PATH. Each becomes the native program of its name."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "native/bin" / Path(sys.argv[0]).name
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program.name, *sys.argv[1:]])
