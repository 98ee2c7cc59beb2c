"""The shape that docs/architecture.md describes, checked on the sources and the build."""

import collections
import graphlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SBX_BUILD", ""))

pytestmark = pytest.mark.skipif(not (BUILD / "build.ninja").exists(),
                                reason="$SBX_BUILD does not name a build")


def symbols(directory):
    """{object file: (defined, needed)} for a directory's static library."""
    library = BUILD / f"lib{re.sub(r'[^a-z]', '_', directory)}.a"
    objects = collections.defaultdict(lambda: (set(), set()))
    for line in subprocess.check_output(["nm", "-APg", library], text=True).splitlines():
        member, name, kind = re.match(r"(.*?): (\S+) (\w)", line).groups()
        objects[re.search(r"(\w+)\.c\.o", member)[1]][kind == "U"].add(name)
    assert objects
    return objects


def needs(directory):
    """What a directory's library takes from outside itself."""
    objects = symbols(directory).values()
    return (set().union(*(needed for _, needed in objects))
            - set().union(*(defined for defined, _ in objects)))


@pytest.mark.parametrize("source, header, allowed", [
    ("tools/sbx-docker/run.c", '"base/text.h"', True),
    ("tools/sbx-docker/run.c", '"libsbx/connection.h"', False),
    ("tools/sbx-mcp/main.c", "<runtime/policy/policy.h>", False),
    ("runtime/init/init.h", '"../policy/policy.h"', False),
    ("rootfs/mounts.c", '"ns/ns.h"', False),
    ("runtime/plan/plan.c", '"runtime/supervisor/sandbox.h"', False),
])
def test_the_build_refuses_an_include_from_another_layer(tmp_path, source, header, allowed):
    command = subprocess.check_output(
        ["ninja", "-C", BUILD, "-t", "commands", "-s", "layers.stamp"], text=True)
    assert "layers.stamp" in subprocess.check_output(["ninja", "-C", BUILD, "-t", "query",
                                                      "bin.stamp"], text=True)
    copy = shutil.copytree(CHECKOUT, tmp_path / "sbx",
                           ignore=shutil.ignore_patterns("build", ".git", "tests"))
    with open(copy / source, "a") as file:
        print("#include", header, file=file)
    check = subprocess.run(command.replace(str(CHECKOUT), str(copy)), shell=True, cwd=tmp_path,
                           capture_output=True, text=True)
    assert (check.returncode == 0, source not in check.stdout + check.stderr) == (allowed, allowed)


@pytest.mark.parametrize("directory", ["netfilter/gateway", "runtime/plan", "runtime/server"])
def test_no_files_call_each_other_in_a_circle(directory):
    objects = symbols(directory)
    calls = {name: {other for other, (defined, _) in objects.items() if needed & defined}
             for name, (_, needed) in objects.items()}
    assert any(calls.values())
    graphlib.TopologicalSorter(calls).prepare()


def test_the_plan_calls_nothing_that_changes_the_host():
    changing = re.compile(r"""(mkdir|unlink|rename|symlink|link|f?chmod|f?chown|mknod)(at2?)? |
        flock | set(res|fs)?[ug]id | setgroups | fork | clone | exec\w* | posix_spawnp? | write |
        mount | unshare | file_(write|create) | fd_write\w* | tree_\w+ | process_\w+ | helper_\w+ |
        cgroup_(create|enter|remove|sweep)\w* | trust_open_output | store_(find|open|write|remove) |
        registry_(create_dir|save|publish|remove|sweep|seize|stop)""", re.X)
    moved = {"setgroups", "flock", "cgroup_enter_scope", "tree_make_dirs", "trust_open_output"}
    assert moved <= set(filter(changing.fullmatch, needs("runtime/supervisor")))
    assert set(filter(changing.fullmatch, needs("runtime/plan"))) == set()


@pytest.mark.parametrize("tool", ["common", "sbx-ctl", "sbx-docker"])
def test_a_tool_uses_only_the_public_library(tool):
    def private(directory):
        return {name for defined, _ in symbols(directory).values() for name in defined
                if not name.startswith("sbx_")}

    hidden = set().union(*map(private, ["libsbx", "libsbx/toolbox", "runtime/policy",
                                        "runtime/protocol", "store"]))
    assert needs("libsbx/toolbox") & hidden
    assert needs(f"tools/{tool}") & hidden == set()
