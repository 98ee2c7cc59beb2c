"""Installs Python packages: install.py FOLDER SPEC... Runs in the installer's own sandbox.

The folder becomes a virtual environment, so that pip may write there whatever the system's Python
says, and sees what earlier installs brought. Commands find its packages through the link `site`.
"""

import glob
import importlib.util
import os
import sys
import tempfile
import venv


def main(folder: str, *specs: str) -> None:
    pip = importlib.util.find_spec("pip")
    if not pip or not pip.origin:
        sys.exit(f"{sys.executable} has no pip; install it on the host")
    python, link = f"{folder}/bin/python", f"{folder}/site"
    if not os.path.lexists(link):
        venv.create(folder, symlinks=True)
        os.symlink(glob.glob(f"{folder}/lib/*/site-packages")[0], link)
    # pip puts its parent directory on sys.path, and counts all that it finds there as installed.
    # -I keeps PYTHONPATH out too, and the host's pip.conf has no say in what goes where.
    alone = f"{tempfile.mkdtemp()}/pip"
    os.symlink(os.path.dirname(pip.origin), alone)
    os.execve(python, [python, "-I", alone, "install", "--prefix", folder, "--root=/", "--target=",
                       "--no-user", "--no-input", "--no-cache-dir", "--disable-pip-version-check",
                       "--no-warn-script-location", "--", *specs],
              {**os.environ, "PIP_NO_DEPS": "0"})


main(*sys.argv[1:])
