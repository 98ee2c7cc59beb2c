"""The store's formats. The fixture is format 1 as docs/store.md has it, and must never change."""

import json
import os
import stat
import time

import pytest

from support import images
from support.changes import COW, ctl, diff, snapshot
from support.persistent import listed, refused

ID = "0123456789ab"
LOWER, UPPER = "1" * 64 + "-flat", "2" * 64 + "-flat"


def write_store(caller, version):
    store = images.store(caller)
    caller.mkdir(store).chmod(0o700)
    for path in ("edited", "gone", "replaced/old"):
        caller.write(path, "lower")
    caller.write(store / "layers" / LOWER / "base.tar", images.base())
    caller.outside("tar --no-same-owner -xf base.tar", cwd=store / "layers" / LOWER).ok()
    caller.write(store / "layers" / UPPER / "note", "hello\n")
    os.mknod(store / "layers" / UPPER / "base.tar", stat.S_IFCHR)
    caller.write(store / "images/team%2Fold:1", json.dumps({
        "format": version, "name": "team/old:1", "imported": 1700000000, "new_bytes": 6,
        "ranged": False, "layers": [LOWER, UPPER], "env": ["A=1"], "folder": "/etc",
        "entrypoint": None, "command": ["sh"], "uid": 1500, "gid": 1600, "user": "app",
        "home": "/home/app"}))
    folder = store / "sandboxes" / ID
    for path in ("edited", "replaced/new", "held back"):
        caller.write(folder / "changes" / path, "upper")
    os.mknod(folder / "changes/gone", stat.S_IFCHR)
    os.setxattr(folder / "changes/replaced", "user.overlay.opaque", b"y")
    caller.write(folder / "policy", f"workspace.mode\0cow\0workspace.path\0{caller.workspace}\0")
    caller.write(folder / "record.json", json.dumps({
        "format": version, "created_ns": time.time_ns(), "began_ns": time.time_ns(),
        "workspace": str(caller.workspace), "withheld": ["held%20back"], "name": "old",
        "principal": "ada", "image": None}))
    return store


def test_format_1_opens_whole(caller):
    write_store(caller, 1)
    assert images.listed(caller) == ["team/old:1"]
    assert caller.sbx("--image", "team/old:1", "sh", "-c", "echo $A $PWD $HOME $(id -u);"
                      "test ! -e /base.tar && cat /note").ok() == "1 /etc /home/app 1500\nhello"
    assert [(each["id"], each["name"], each["principal"]) for each in listed(caller)] == [
        (ID, "old", "ada")]
    assert diff(caller, "old") == {"edited": "modified", "gone": "deleted", "held back": "added",
                                   "replaced/old": "deleted", "replaced/new": "added"}
    fork = ctl(caller, "fork", ID).ok()
    seen = ctl(caller, "exec", fork, "cat", "edited")
    ctl(caller, "discard", fork).ok()
    assert seen.ok() == "upper"
    ctl(caller, "apply", ID).ok()
    assert sorted(snapshot(caller.workspace)) == ["edited", "replaced", "replaced/new"]


@pytest.mark.parametrize("words", [("diff", ID), ("apply", ID), ("discard", ID), ("fork", ID),
                                   ("image", "ls"), ("image", "rm", "team/old:1"),
                                   ("image", "import", "-q", "team/old:1", "../root.tar")],
                         ids=lambda words: "-".join(words[:2]))
@pytest.mark.callers("user")
def test_a_later_format_is_refused_and_left_alone(caller, words):
    store = write_store(caller, 2)
    caller.write("../root.tar", images.base())
    before = snapshot(store)
    caller.sbx("--image", "team/old:1", "true").refused("format 2", "later sbx")
    caller.sbx(*COW, "true").ok()
    run = ctl(caller, *words)
    if run.status == 0 and words[0] == "fork":
        ctl(caller, "discard", run.ok())
    refused(run, "format 2", "later sbx")
    assert before.items() <= snapshot(store).items()


def test_a_damaged_record_keeps_its_changes_until_discarded(caller):
    folder = write_store(caller, 1) / "sandboxes" / ID
    (folder / "record.json").write_text("")
    caller.sbx(*COW, "true").ok()
    refused(ctl(caller, "apply", ID), "damaged")
    assert (folder / "changes/edited").exists()
    ctl(caller, "discard", ID).ok()
    assert not folder.exists()
