"""Installs Python packages: install.py FOLDER SPEC... Runs in the installer's own sandbox.

The folder becomes a virtual environment, so that pip may write there whatever the system's Python
says, and sees what earlier installs brought. Commands find its packages through the link `site`.
"""

import glob
import importlib.util
import os
import sys
import venv


def main(folder: str, *specs: str) -> None:
    pip = importlib.util.find_spec("pip")
    if not pip or not pip.origin:
        sys.exit(f"{sys.executable} has no pip; install it on the host")
    python, link = f"{folder}/bin/python", f"{folder}/site"
    if not os.path.lexists(link):
        venv.create(folder, symlinks=True)
        os.symlink(glob.glob(f"{folder}/lib/*/site-packages")[0], link)
    os.execv(python, [python, os.path.dirname(pip.origin), "install", "--no-input",
                      "--no-cache-dir", "--disable-pip-version-check",
                      "--no-warn-script-location", "--", *specs])


main(*sys.argv[1:])
