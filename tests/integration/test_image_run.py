"""Sandboxes whose root is an image."""

import pytest

from support import images
from support.changes import COW, ctl, diff
from support.images import entry, folder, tar

pytestmark = pytest.mark.callers("root", "user", "ranged")


def sh(caller, script, *flags, **options):
    return caller.sbx("--image", "tiny", *flags, "sh", "-ec", script, **options)


def test_the_images_environment_folder_and_user_apply(caller):
    images.install(caller, Env=["A=1", "B=2", "PATH=/bin:/opt"], WorkingDir="/srv/app", User="app")
    assert sh(caller, "echo $A $B $PATH $HOME $PWD $(id -u) $(id -g)", "-e", "B=3").ok() == (
        "1 3 /bin:/opt /home/app /srv/app 1500 1600")
    sh(caller, f"touch ~/own {caller.workspace}/new").ok()
    assert (caller.workspace / "new").stat().st_uid == caller.uid


def test_the_root_is_writable_and_private(caller):
    images.install(caller)
    sh(caller, "echo x >/etc/new; rm /bin/wc; mkdir /new").ok()
    sh(caller, "test ! -e /etc/new; test -e /bin/wc; test ! -e /usr/bin/python3").ok()
    assert "Read-only" in sh(caller, "touch /new", "--set", "read_only_root=true").err
    sh(caller, "touch /tmp/new", "--set", "read_only_root=true").ok()
    assert images.stored(caller, "sandboxes") == []


def test_root_inside_is_not_root_outside(caller):
    images.install(caller)
    uid, *ranges = sh(caller, "id -u; cat /proc/self/uid_map; touch new").ok().splitlines()
    assert uid == "0" and all(int(line.split()[1]) > 0 for line in ranges)
    assert (caller.workspace / "new").stat().st_uid == caller.uid
    held = int(sh(caller, "grep CapEff /proc/self/status").ok().split()[1], 16)
    chown_to_setuid, bind_service = 0xff, 1 << 10
    assert held & 1 and not held & ~(chown_to_setuid | bind_service)


def test_other_ids_work_or_the_fix_is_named(caller):
    source = images.layout(caller, "oci", [images.base()])
    said = ctl(caller, "image", "import", "tiny", source).err
    run = sh(caller, "stat -c %u /home/app; mkdir -m 700 /d; touch /d/f; chown -R 33:44 /d;"
                     "stat -c %u:%g /d/f")
    if images.has_many_ids(caller):
        assert run.ok() == "1500\n33:44" and "subuid" not in said
    else:
        assert (run.status, run.out) == (1, "0\n") and "/etc/subuid" in said
    assert images.stored(caller, "sandboxes") == []


def test_an_image_with_a_cow_workspace(caller):
    images.install(caller)
    caller.write("old", "1")
    run = sh(caller, "echo 2 >old; touch new /private; chown 33 new || true", *COW, result=True)
    run.ok()
    assert diff(caller, run.result["id"]) == {"new": "added", "old": "modified"}
    ctl(caller, "image", "rm", "tiny").ok()
    ctl(caller, "apply", run.result["id"]).ok()
    assert (caller.workspace / "new").stat().st_uid == caller.uid
    assert images.stored(caller, "sandboxes") == []


def test_links_in_an_image_do_not_lead_mounts_outside(caller):
    outside = caller.mkdir(caller.home / "outside")
    for place in ("tmp", "proc", "dev", "etc/resolv.conf", "etc/hosts", caller.home.parts[1]):
        images.install(caller, "tiny", tar(images.symlink(place, outside)))
        run = sh(caller, f"touch /tmp/x || true; test ! -e {caller.home}/layouts")
        assert run.status in (0, 125) and list(outside.iterdir()) == [], (place, run)


def test_many_layers(caller):
    images.install(caller, "tiny", *(tar(folder("d"), entry(f"d/{n}")) for n in range(127)))
    assert sh(caller, "ls /d | wc -l").ok() == "127"


@pytest.mark.parametrize("flags, word", [(["--disk", "64M"], "limits.disk"),
                                         (["--program", "sh"], "programs"),
                                         (["--language", "bash"], "languages")])
@pytest.mark.callers("user")
def test_what_an_image_cannot_enforce_is_refused_under_strict(caller, flags, word):
    images.install(caller)
    sh(caller, "true", *flags).refused(word)
    run = sh(caller, "true", *flags, "--set", "strict=false", result=True)
    assert run.status == 0 and run.result["unenforced"]


@pytest.mark.callers("root")
def test_a_root_callers_limits(caller):
    images.install(caller)
    sh(caller, "true", "--user", "tester").refused("identity.user")
    assert sh(caller, "touch /f; chmod 4755 /f").status == 1
    sh(caller, "touch /f; chmod 4755 /f", "--workspace-mode", "scratch").ok()
