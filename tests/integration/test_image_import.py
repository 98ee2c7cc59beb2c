"""Importing images: each form, layers and whiteouts, hostile archives, and a sound store."""

import json
import os
import subprocess
import tarfile

import pytest

from support import images
from support.changes import ctl, snapshot
from support.images import base, entry, folder, hard_link, symlink, tar
from support.persistent import Box, refused
from support.timing import scaled, wait_until

pytestmark = pytest.mark.callers("root", "user", "ranged")

NOTE = tar(entry("note", "hello\n"))


def sh(caller, script, image="tiny"):
    return caller.sbx("--image", image, "sh", "-c", script).ok()


def take(caller, source, *flags, name="tiny", **options):
    return ctl(caller, "image", "import", "-q", *flags, name, source, **options)


def assert_empty_store(caller):
    assert [images.stored(caller, part) for part in ("images", "layers", "sandboxes")] == [[]] * 3


@pytest.mark.parametrize("compression", ["", "gzip", "zstd"])
def test_a_layout_and_a_tarball(caller, compression):
    source = images.layout(caller, "oci", [base(), NOTE], compression)
    run = ctl(caller, "image", "import", "tiny", source)
    assert run.ok() == "" and "layer 2 of 2" in run.err
    assert sh(caller, "cat /note") == "hello"
    take(caller, caller.write("root.tar", images.compress(base(), compression)), name="flat").ok()
    assert sh(caller, "cat /etc/passwd", "flat") == images.PASSWD.strip()


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive"])
def test_an_archive_of_an_image(caller, form):
    images.layout(caller, "oci", [base(), NOTE, NOTE], "gzip", Env=["A=1"])
    caller.run("skopeo", "copy", "-q", "oci:oci:latest", f"{form}:saved.tar:tiny:1").ok()
    take(caller, "saved.tar").ok()
    with open(caller.workspace / "saved.tar") as saved:
        take(caller, "-", name="piped", stdin=saved).ok()
    assert sh(caller, "echo $A; cat /note") == sh(caller, "echo $A; cat /note", "piped")
    assert sh(caller, "echo $A; cat /note") == "1\nhello"
    assert len(images.stored(caller, "layers")) == 2


def test_a_folder(caller):
    caller.write("root.tar", base())
    caller.outside("mkdir root; tar -xf root.tar -C root; echo old >root/a; ln root/a root/b").ok()
    take(caller, "root").ok()
    caller.write("root/a", "new")
    assert sh(caller, "cat /a; stat -c '%h %u' /b") == "old\n2 0"


def test_whiteouts_links_and_modes(caller):
    lower = tar(*(entry(f"d/{name}") for name in ("gone", "kept", "dir/x", "opaque/x", "file/x")))
    upper = tar(entry("d/.wh.gone"), entry("d/.wh.dir"), entry("d/opaque/early"),
                entry("d/opaque/.wh..wh..opq"), entry("d/file"), entry("d/.wh.never"),
                entry("one", "1", mode=0o640), hard_link("two", "one"), folder("shut", 0o500),
                entry("shut/in", "2", mode=0), entry("caf\udce9"), entry("/absolute"),
                entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3))
    images.install(caller, "tiny", lower, upper)
    assert sh(caller, "cd /d; find . | sort").split() == [
        ".", "./file", "./kept", "./opaque", "./opaque/early"]
    assert sh(caller, "stat -c '%a' /one /shut /shut/in; cat /two /shut/in") == "640\n500\n0\n12"
    assert sh(caller, "test ! -e /null && test /one -ef /two && ls /absolute /caf? | wc -l") == "2"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.callers("user")
def test_a_whiteout_hides_only_lower_layers(caller, order):
    entries = [[entry(".wh.d")], [folder("d"), entry("d/new")]][::order]
    images.install(caller, "tiny", tar(entry("d/old")), tar(*entries[0], *entries[1]))
    assert sh(caller, "ls /d") == "new"


@pytest.mark.callers("user")
def test_a_whiteout_in_a_folder_whose_name_ends_in_dots(caller):
    images.install(caller, "tiny", tar(entry("d../a"), entry("d../b")), tar(entry("d../.wh.a")))
    assert sh(caller, "ls /d..") == "b"


@pytest.mark.callers("user")
def test_a_whiteout_that_is_a_folder(caller):
    images.install(caller, "tiny", tar(entry("d/a/x"), entry("d/b")), tar(folder("d/.wh.a")))
    assert sh(caller, "ls -A /d") == "b"


@pytest.mark.callers("user")
def test_an_opaque_root_hides_all_lower_layers(caller):
    with tarfile.open(caller.write("base.tar", base())) as archive:
        entries = [(info, archive.extractfile(info).read() if info.isfile() else b"")
                   for info in archive]
    images.install(caller, "tiny", NOTE, tar(entry(".wh..wh..opq"), *entries))
    assert sh(caller, "test -e /note || echo hidden") == "hidden"


def test_entries_that_point_outside(caller):
    canary = caller.write("outside/canary", "intact")
    before, up = snapshot(canary.parent), "../" * 12 + str(canary)[1:]
    for entries in ([entry(up, "x")], [entry("a/../../x")], [hard_link("a", up)],
                    [hard_link("a", canary)], [entry(".wh...")], [entry("../.wh.layers")],
                    [symlink("a", canary.parent), entry("a/canary", "x")],
                    [symlink("a", canary.parent), entry("a/.wh.canary")]):
        refused(take(caller, images.layout(caller, "oci", [NOTE, tar(*entries)])), "layer 2")
        assert_empty_store(caller)
    take(caller, images.layout(caller, "oci", [tar(symlink("a", canary), entry("a", "x"))])).ok()
    assert snapshot(canary.parent) == before and canary.stat().st_nlink == 1


@pytest.mark.parametrize("damage, word", [
    (lambda data: data.replace(b"hello", b"jello"), "digest"),
    (lambda data: data[:600], "size"),
    (lambda data: data + bytes(512), "size"),
], ids=["altered", "short", "long"])
def test_a_layer_that_is_not_as_stated(caller, damage, word):
    source = images.layout(caller, "oci", [base(), NOTE])
    blob = source / "blobs/sha256" / images.digest(NOTE)
    blob.write_bytes(damage(NOTE))
    refused(take(caller, source), "layer 2", word)
    assert_empty_store(caller)
    blob.write_bytes(NOTE)
    take(caller, source).ok()


def test_tarballs_that_are_cut_short_or_too_large(caller):
    for data in (base()[:100_000], images.compress(base(), "gzip")[:100_000],
                 images.compress(base(), "zstd")[:100_000], b"", b"not an archive\n" * 99):
        refused(take(caller, caller.write("bad", data)), "cannot import")
    large = caller.write("large", images.compress(tar(entry("zeros", bytes(2 << 20))), "gzip"))
    refused(take(caller, large, "--max-size", "1M"), "--max-size")
    assert_empty_store(caller)
    take(caller, large, "--max-size", "3M").ok()


@pytest.mark.callers("user")
def test_hostile_manifests_and_names(caller):
    source = images.layout(caller, "oci", [NOTE])
    for name in ("../x", ".x", "a b", "", "x" * 300):
        refused(take(caller, source, name=name), "name")
    blob = source / "blobs/sha256" / images.digest(NOTE)
    blob.unlink()
    blob.symlink_to(caller.write("elsewhere", NOTE))
    refused(take(caller, source), "outside")
    for index in ("{", "[]", '{"manifests": []}', '{"manifests": [{"digest": "sha256:../x"}]}'):
        caller.write("oci/index.json", index)
        refused(take(caller, source), "cannot import")
    caller.write("saved/manifest.json", json.dumps([{"Config": "../elsewhere", "Layers": []}]))
    refused(take(caller, "saved"), "outside")
    assert_empty_store(caller)


def test_layers_are_stored_once_and_spared_while_in_use(caller):
    images.install(caller, "tiny", NOTE)
    images.install(caller, "other")
    assert len(images.stored(caller, "layers")) == 2
    box = Box(caller, "--image", "tiny")
    ctl(caller, "image", "rm", "tiny").ok()
    assert images.listed(caller) == ["other:latest"]
    assert ctl(caller, "exec", box.id, "cat", "/note").ok() == "hello"
    caller.sbx("--image", "tiny", "true").refused("no image tiny")
    refused(ctl(caller, "image", "rm", "tiny"), "no image")
    box.do("kill").ok()
    wait_until(lambda: not images.stored(caller, "sandboxes"), "the private layer to go")
    ctl(caller, "image", "rm", "other").ok()
    assert_empty_store(caller)


def test_concurrent_imports(caller):
    source = images.layout(caller, "oci", [base(), NOTE], "gzip")
    images.install(caller, "doomed")
    runs = [caller.start("sbx-ctl", "image", "import", "-q", name, source) for name in "aabbc"]
    runs.append(caller.start("sbx-ctl", "image", "rm", "doomed"))
    assert [run.wait(scaled(30)) for run in runs] == [0] * 6, [run.stderr.read() for run in runs]
    assert [sh(caller, "cat /note", name) for name in "abc"] == ["hello"] * 3
    assert len(images.stored(caller, "layers")) == 2 and not images.stored(caller, "sandboxes")


def test_an_interrupted_import(caller):
    run = caller.start("sbx-ctl", "image", "import", "tiny", "-", stdin=subprocess.PIPE)
    os.write(run.stdin.fileno(), base()[:1_500_000])
    wait_until(lambda: list(images.store(caller).glob("sandboxes/*/*/bin")), "the unpacking")
    run.kill()
    run.communicate(timeout=scaled(10))
    assert images.listed(caller) == [] and images.stored(caller, "layers") == []
    images.install(caller)
    assert sh(caller, "echo sound") == "sound" and not images.stored(caller, "sandboxes")


@pytest.mark.callers("user")
def test_tags_and_names(caller):
    images.layout(caller, "oci", [base()], Env=["A=1"])
    caller.run("umoci", "config", "--image", "oci:latest", "--tag", "2", "--config.env=A=2").ok()
    refused(take(caller, "oci", name="tiny:3"), "--tag")
    take(caller, "oci", name="docker.io/library/tiny:2").ok()
    take(caller, "oci", "--tag", "latest", name="tiny:3").ok()
    assert [sh(caller, "echo $A", name) for name in ("tiny:2", "library/tiny:3")] == ["2", "1"]


@pytest.mark.callers("user")
def test_the_tag_and_the_platform_choose_together(caller):
    def described(value, system, tag=None):
        source = images.layout(caller, "oci", [base()], Env=[f"A={value}"])
        manifest, = json.loads((source / "index.json").read_text())["manifests"]
        return {**manifest, "platform": {"os": system, "architecture": images.ARCHITECTURE},
                "annotations": {"org.opencontainers.image.ref.name": tag} if tag else {}}

    def chosen(*manifests):
        caller.write("oci/index.json", json.dumps({"manifests": manifests}))
        take(caller, "oci", "--tag", "2").ok()
        return sh(caller, "echo $A")

    assert chosen(described(1, "linux", "1"), described(2, "linux", "2")) == "2"
    refused(take(caller, "oci", "--tag", "3"), "--tag")
    assert chosen(described(3, "windows"), described(4, "linux"), described(5, "linux")) == "4"


@pytest.mark.callers("user")
def test_any_tag_of_a_saved_image_chooses_it(caller):
    saved = []
    for value in "12":
        source = images.layout(caller, "oci", [base()], Env=[f"A={value}"])
        manifest, = json.loads((source / "index.json").read_text())["manifests"]
        blob = json.loads((source / "blobs" / manifest["digest"].replace(":", "/")).read_text())
        saved.append({"Config": "blobs/" + blob["config"]["digest"].replace(":", "/"),
                      "RepoTags": [f"a:{value}", f"a:{value}.0"],
                      "Layers": [f"blobs/sha256/{images.digest(base())}"]})
    caller.write("oci/manifest.json", json.dumps(saved))
    take(caller, "oci", "--tag", "2.0").ok()
    assert sh(caller, "echo $A") == "2"


@pytest.mark.callers("user")
def test_too_many_layers(caller):
    refused(take(caller, images.layout(caller, "oci", [NOTE] * 129)), "128")
    take(caller, images.layout(caller, "oci", [NOTE] * 128)).ok()


@pytest.mark.callers("user")
@pytest.mark.parametrize("user, ids", [("1500:", "1500 1600"), ("app:", "1500 1600"),
                                       (":app", "0 1600")])
def test_an_empty_half_of_the_user_is_the_default(caller, user, ids):
    images.install(caller, User=user)
    assert sh(caller, "echo $(id -u) $(id -g)") == ids


@pytest.mark.callers("user")
def test_lines_for_nis_in_passwd_are_no_users(caller):
    images.install(caller, "tiny", tar(entry("etc/passwd", "+\n-a\n+::::::\n" + images.PASSWD)))
    assert sh(caller, "echo $USER $HOME") == "root /root"


@pytest.mark.callers("user")
@pytest.mark.parametrize("target", ["/lib/users", "../../../lib/./users", "../usr/lib/users"])
def test_passwd_may_be_a_link_within_the_image(caller, target):
    lower = tar(entry("usr/lib/users", "far:x:7:8::/far:/bin/sh\n"), symlink("lib", "usr/lib"))
    images.install(caller, "tiny", lower, tar(symlink("etc/passwd", target)), User="far")
    assert sh(caller, "echo $(id -u) $(id -g) $HOME") == "7 8 /far"


@pytest.mark.callers("user")
def test_a_passwd_that_the_image_does_not_show_is_not_read(caller):
    outside = caller.write("passwd", images.PASSWD)
    for top in (symlink("etc/passwd", outside), symlink("etc/passwd", "../" * 12 + str(outside)),
                symlink("etc", outside.parent), symlink("etc/passwd", "passwd"),
                entry("etc/.wh.passwd"), entry("etc/.wh..wh..opq"), entry(".wh.etc")):
        source = images.layout(caller, "oci", [tar(entry("etc/passwd", images.PASSWD)), tar(top)],
                               User="app")
        refused(take(caller, source), "is not in its /etc/passwd")


@pytest.mark.callers("user")
def test_a_hard_link_to_a_device_is_skipped_with_it(caller):
    device = entry("./d/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3)
    for target in ("d/other", "../d/null"):
        refused(take(caller, caller.write("bad", tar(device, hard_link("a", target)))), "a: ")
    images.install(caller, "tiny", tar(device, hard_link("d/a", "/d/null"), hard_link("d/b", "d/a"),
                                       entry("d/null", "1"), hard_link("d/c", "d/null")))
    assert sh(caller, "ls /d").split() == ["c", "null"]


@pytest.mark.callers("user")
@pytest.mark.parametrize("compression", ["", "gzip", "zstd"])
def test_a_layer_may_be_empty_or_lack_its_last_padding(caller, compression):
    bare = NOTE[:512 + len("hello\n")]
    refused(take(caller, caller.write("no-digest", images.compress(bare, compression))), "import")
    for cut in (bare[:-1], tar(entry("empty"))[:500]):
        refused(take(caller, images.layout(caller, "oci", [cut], compression)), "cut short")
    take(caller, images.layout(caller, "oci", [base(), b"", bare], compression)).ok()
    assert sh(caller, "cat /note") == "hello"


@pytest.mark.callers("user")
def test_a_source_that_cannot_be_read_says_why(caller):
    with open(caller.write("root.tar", NOTE), "a") as unreadable:
        refused(take(caller, "-", stdin=unreadable), "Bad file descriptor")
