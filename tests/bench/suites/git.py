"""A large checkout: a start in it, git inside it, and an apply of many files."""

import os
import shutil

from bench.rig import elapsed_ms, interleave
from bench.suites.start import TRUE, bubblewrap
from bench.table import Row
from support import processes
from support.changes import change, ctl

FILES, SUBMODULES, PACKAGES, APPLIED = 100_000, 20, 500, 50_000

FILL = """import os, sys
for number in range(int(sys.argv[2])):
    folder = f"{sys.argv[1]}/{number // 10000}/{number // 100}"
    os.makedirs(folder, exist_ok=True)
    with open(f"{folder}/file{number}.c", "w") as file:
        file.write(f"int line{number % 500};\\n" * 50)
"""

CHECKOUT = f"""set -e
git config --global user.name Tess; git config --global user.email t@example.test
git config --global protocol.file.allow always; git config --global gc.auto 0
git init -q ~/library; git -C ~/library commit -q --allow-empty -m first
git init -q ~/large; cd ~/large; python3 ~/fill.py src {FILES}
for n in $(seq {SUBMODULES}); do git submodule -q add file://$HOME/library deps/$n; done
echo node_modules >.gitignore; git add -A; git commit -qm first; git gc -q
for n in $(seq {PACKAGES}); do
    mkdir -p node_modules/.pnpm/p$n; touch node_modules/.pnpm/p$n/{{1..40}}.js
    ln -s .pnpm/p$n node_modules/p$n
done
sleep 1; git status >/dev/null; git init -q ~/small; mkdir ~/empty; sync"""


def starts(rig, caller, name):
    sbx, large = caller.prefix / "bin/sbx-run", caller.home / "large"
    shared = [".git", *(f".git/modules/deps/{n}/objects" for n in range(1, SUBMODULES + 1))]
    peer = bubblewrap(caller, large, [("--bind", path) for path in (*shared, ".git/objects")])
    commands = [[sbx, "-w", caller.home / tree, TRUE] for tree in ("large", "small", "empty")]
    first = elapsed_ms(lambda: caller.run(*commands[0]).ok())
    ours, small, empty, theirs = rig.race(caller, 30, 8, *commands, [*peer, TRUE])
    yield Row(f"{name}: the first start in the checkout", "ms", first)
    yield Row(f"{name}: a start in the checkout", "ms", ours, small, "empty repo", at_most=1.25)
    yield Row(f"{name}: the same", "ms", ours, empty, "empty dir", at_most=1.25)
    yield Row(f"{name}: the same", "ms", ours, theirs, "bubblewrap", at_most=0.6)


def commands(caller, name):
    for what, script in (("git status", "git status >/dev/null"),
                         ("git commit", "date +%N >>src/0/0/file0.c; git commit -qam next")):
        def run(inside):
            start = caller.inside if inside else caller.outside
            return elapsed_ms(lambda: start(script, cwd="../large").ok())

        yield Row(f"{name}: {what}, with the start", "ms", *interleave(11, run, [True, False]),
                  "outside", at_most=1.15)


def applying(caller, name):
    script = caller.home / "fill.py"
    caller.run("python3", script, "../model", str(APPLIED), timeout=120).ok()

    def run(ours):
        shutil.rmtree(caller.workspace / "many", ignore_errors=True)
        id = change(caller, f"python3 {script} many {APPLIED}", "--read", script) if ours else None
        os.sync()
        if ours:
            return elapsed_ms(lambda: ctl(caller, "apply", id, timeout=120).ok())
        return elapsed_ms(lambda: caller.outside("cp -a ../model many; sync -f .",
                                                 timeout=120).ok())

    yield Row(f"{name}: apply, {APPLIED:,} new files", "ms",
              *interleave(3, run, [True, False]), "cp -a, sync", at_most=2)


def measure(rig):
    for name in rig.caller_names:
        with rig.caller(name) as caller:
            caller.write("../fill.py", FILL)
            caller.outside(CHECKOUT, timeout=600).ok()
            yield from starts(rig, caller, name)
            yield from commands(caller, name)
            yield from applying(caller, name)
        processes.sweep(skip=[server.pid for server in rig.host.servers], timeout=30)
