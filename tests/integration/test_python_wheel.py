"""The wheel: built offline with meson-python, and used from a clean virtual environment.

With $SBX_TEST_ALL set, pip also builds it from a git URL.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import manuals, python

CHECKOUT = Path(__file__).resolve().parents[2]
OFFLINE = ["--no-build-isolation", "--no-index", "--no-deps", "--no-cache-dir"]
USE = """
import sbx_run
print(open("/proc/self/maps").read().count("/site-packages/sbx_run/native/lib/libsbx") > 0)
print(sbx_run.run_sync("curl -sS allowed.test/small", allow=["allowed.test"],
                       policy={"network.allow_private": "198.51.100.0/24"}).stdout, end="")
with sbx_run.Sandbox.create_sync(workspace=".", policy={"workspace.mode": "cow"}) as sb:
    sb.files.write_sync("new", "")
    print(sb.apply_sync()["applied"])
"""

pytestmark = pytest.mark.callers("user")


def source(caller):
    """A copy of the checkout, since meson-python builds inside it. It need not be a repository."""
    folder = caller.home / "source"
    shutil.copytree(CHECKOUT, folder, ignore=shutil.ignore_patterns(".*", "build", "tests"))
    subprocess.run(["chown", "-R", f"{caller.uid}:{caller.gid}", folder], check=True)
    return folder


def pip(caller, interpreter, *args):
    caller.run(python.PYTHON, "-m", "pip", "--isolated", "--python", interpreter, *args, *OFFLINE,
               timeout=300).ok()


def check(caller, venv):
    """With no other sbx on PATH."""
    env = {"PATH": f"{venv}/bin:/usr/bin:/bin"}
    assert caller.run("python", "-Ic", USE, env=env).ok() == "True\nhello\n['new']"
    manual = manuals.first_block("python.md", "python")
    assert caller.run("python", "-Ic", manual, env=env).ok() == "hello\n42"
    assert caller.run("sbx-run", "hostname", env=env).ok() == "sbx"
    assert caller.run("sbx-ctl", "ls", "--json", env=env).ok() == "[]"
    caller.run("sbx-docker", "ps", env=env).ok()
    caller.run("sbx-mcp", env=env).ok()
    assert list(venv.glob("lib/*/site-packages/sbx_run/py.typed"))


def test_the_wheel_runs_from_a_clean_environment(caller):
    folder, venv = source(caller), caller.home / "venv"
    pip(caller, python.PYTHON, "wheel", "--wheel-dir", caller.home, folder)
    shutil.rmtree(folder)
    caller.run(python.PYTHON, "-m", "venv", "--without-pip", venv).ok()
    pip(caller, venv / "bin/python", "install", *caller.home.glob("sbx_run-*.whl"))
    check(caller, venv)


@pytest.mark.skipif(not os.environ.get("SBX_TEST_ALL"),
                    reason="it is a second whole build; use --all")
def test_pip_installs_from_a_git_url(caller):
    folder, venv = source(caller), caller.home / "venv"
    caller.outside("git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a",
                   cwd=folder).ok()
    # With no route out, the build back end must be the system's.
    caller.run(python.PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", venv).ok()
    pip(caller, venv / "bin/python", "install", f"git+file://{folder}")
    shutil.rmtree(folder)
    check(caller, venv)
