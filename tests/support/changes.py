"""Copy-on-write workspaces, driven through sbx-run and sbx-ctl."""

import json
import os
import stat

COW = ("--workspace-mode", "cow")


def change(caller, script, *flags):
    """Run bash in a cow workspace, and return the id of its changes."""
    run = caller.inside(f"set -e\n{script}", *COW, *flags, result=True)
    run.ok()
    return run.result["id"]


def ctl(caller, *args, **options):
    return caller.run("sbx-ctl", *args, **options)


def diff(caller, id):
    """{path: kind of change}"""
    found = json.loads(ctl(caller, "diff", "--json", id).ok())
    return {each["path"]: each["change"] for each in found["changes"]}


def snapshot(top):
    """{path: (mode, contents or link text)} of all beneath a folder."""
    found = {}
    for parent, folders, files in os.walk(top):
        for name in folders + files:
            path = os.path.join(parent, name)
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (oct(mode), content)
    return found
