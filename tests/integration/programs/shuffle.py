"""shuffle.py SEED COUNT: random file operations in the current folder."""

import errno
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

NAMES = ["a", "b", "c d", "\udcff\n"]
chance = random.Random(sys.argv[1])


def pick():
    """A path that goes through real folders only."""
    path = Path(chance.choice(NAMES))
    while path.is_dir() and not path.is_symlink() and chance.random() < 0.75:
        path /= chance.choice(NAMES)
    return path


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write(path):
    with open(path, chance.choice(["wb", "ab"])) as file:
        file.write(chance.randbytes(chance.choice([0, 4, 4, 70_000])))


def move(path):
    target = pick()
    try:
        path.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        subprocess.run(["mv", "-T", path, target], stderr=subprocess.DEVNULL)


def make_folder(path):
    remove(path)
    path.mkdir()


def make_link(path):
    path.symlink_to(f"/absent/{chance.randrange(3)}")


def chmod(path):
    path.chmod(chance.choice([0o700, 0o750, 0o755, 0o777]))


def truncate(path):
    os.truncate(path, chance.randrange(9))


for _ in range(int(sys.argv[2])):
    operation = chance.choice([write] * 4 + [Path.mkdir] * 4
                              + [move, move, remove, make_folder, make_link, chmod, truncate])
    try:
        operation(pick())
    except OSError:
        pass
