"""`sbx-ctl fork`."""

import pytest

from support import images, registry
from support.changes import COW, change, ctl, diff
from support.persistent import Box, listed, refused
from support.testhost import RANGE

pytestmark = pytest.mark.callers("root", "user", "ranged")


class Fork(Box):
    def __init__(self, caller, parent, *flags):
        self.caller, self.options = caller, {}
        self.id = self.ctl("fork", *flags, parent).ok()
        caller.cleanup.callback(self.ctl, "kill", self.id)


def test_it_has_the_same_files_and_no_processes(caller):
    for path in ("edited", "gone", "replaced/old"):
        caller.write(path, "lower")
    parent = Box(caller, *COW, "-e", "A=1")
    parent.sh("echo upper >edited; rm -r gone replaced; mkdir replaced; touch replaced/new;"
              "ln edited hard; ln -s / link; mkfifo fifo; mkdir -m 0 shut; sleep 601 &").ok()
    parent.await_running(1, "sleep", "601")
    child = Fork(caller, parent.id, "--name", "child", "--label", "k=v")
    look = "find . -printf '%p %M %T@\n' 2>&1 | sort; stat -c %h hard; cat edited; echo $A"
    assert child.sh(look).ok() == parent.sh(look).ok()
    assert diff(caller, "child") == diff(caller, parent.id) and not child.running("sleep", "601")
    assert [each["id"] for each in listed(caller, "--label", "k=v")] == [child.id]


def test_the_two_are_independent(caller):
    parent = Box(caller, *COW)
    parent.sh("echo both >file").ok()
    child = Fork(caller, parent.id)
    parent.sh("echo parent >>file").ok()
    assert child.sh("echo child >>file; cat file").ok() == "both\nchild"
    assert parent.sh("cat file").ok() == "both\nparent"
    parent.do("discard").ok()
    child.do("apply").ok()
    assert (caller.workspace / "file").read_text() == "both\nchild\n"


def test_from_kept_changes(caller):
    caller.write("file", "old")
    id = change(caller, "echo kept >file", "-e", "SECRET=pw-4f1c")
    assert not caller.works_outside(f"grep -rs pw-4f1c {images.store(caller)} | grep .")
    caller.write("file", "the host's edit")
    child = Fork(caller, id)
    assert child.sh("cat file; echo -n $SECRET").ok() == "kept"
    refused(child.do("apply"), "the host has changed file")


def test_after_some_changes_were_applied(caller):
    id = change(caller, "touch a b")
    ctl(caller, "apply", id, "a").ok()
    Fork(caller, id).do("apply").ok()
    assert (caller.workspace / "b").exists()


def test_an_images_layer(caller):
    parent = Box(caller, "--image", images.install(caller), "--workspace-mode", "scratch")
    ctl(caller, "exec", parent.id, "sh", "-ec", "rm /bin/wc; mkdir -m 700 /d; echo 1 >/d/f;"
        "chown -R 33:44 /d || true; chmod 4755 /d/f").ok()
    ctl(caller, "image", "rm", "tiny").ok()
    child = Fork(caller, parent.id)
    parent.do("kill").ok()
    owner = "33:44" if images.has_many_ids(caller) else "0:0"
    assert ctl(caller, "exec", child.id, "sh", "-c",
               "test ! -e /bin/wc && stat -c '%u:%g %a' /d/f").ok() == f"{owner} 4755"


@pytest.mark.callers("root", "user")
def test_installed_packages(caller, host):
    registry.publish(host)
    parent = Box(caller, *COW, "--set", "package_install.ecosystems=python", "--allow-private",
                 RANGE, "--set", f"package_install.indexes={registry.PIP_INDEX}")
    parent.do("install", "alpha").ok()
    child = Fork(caller, parent.id)
    parent.do("kill").ok()
    assert child.sh("alpha-tool").ok() == "2.0"


def test_a_scratch_workspace(caller):
    parent = Box(caller, "--workspace-mode", "scratch", "--publish", "0:8000")
    parent.sh("mkdir -p d/empty; echo 1 >d/f; chmod 755 d/f; ln -s d/f link").ok()
    child = Fork(caller, parent.id)
    look = "find . -printf '%p %M\n' | sort; cat link"
    assert child.sh(look).ok() == parent.sh(look).ok()
    assert parent.inspect()["published"] and not child.inspect().get("published")


def test_what_cannot_be_forked(caller):
    refused(Box(caller).do("fork"), "--workspace-mode cow")
    refused(ctl(caller, "fork", "absent"), "no sandbox")
    parent = Box(caller, *COW, "--name", "taken")
    parent.sh("touch file").ok()
    refused(parent.do("fork", "--name", "taken"), "taken")
    assert images.stored(caller, "sandboxes") == [parent.id]


@pytest.mark.parametrize("mode", ["cow", "scratch"])
@pytest.mark.callers("user")
def test_a_paused_sandbox(caller, mode):
    parent = Box(caller, "--workspace-mode", mode)
    parent.sh("echo 1 >file").ok()
    parent.do("pause").ok()
    assert Fork(caller, parent.id).sh("cat file").ok() == "1"
