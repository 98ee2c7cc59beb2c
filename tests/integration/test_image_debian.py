"""A Debian image, built with umoci and pulled from docker-registry on the test host."""

import json

import pytest

from support import images
from support.changes import ctl
from support.persistent import Box, refused
from support.testhost import ADDRESS, RANGE

REGISTRY = f"{ADDRESS}:5000"
DEBIAN = f"{REGISTRY}/debian:minimal"

PACKAGES = """
for name in one two; do
    mkdir -p $name/DEBIAN $name/usr/bin
    printf '%s\\n' "Package: $name" 'Version: 1' 'Architecture: all' 'Description: a test' \\
        'Maintainer: nobody <nobody@allowed.test>' >$name/DEBIAN/control
    printf '#!/bin/sh\\necho %s\\n' $name >$name/usr/bin/$name
    chmod +x $name/usr/bin/$name
    dpkg-deb --root-owner-group -b $name www/$name.deb
done
{
    cat two/DEBIAN/control
    echo "Filename: ./two.deb"
    echo "Size: $(stat -c %s www/two.deb)"
    echo "SHA256: $(sha256sum <www/two.deb | cut -d ' ' -f 1)"
} >www/Packages
"""


@pytest.fixture(scope="module")
def registry(running_host):
    host = running_host
    (host.folder / "registry.yml").write_text(json.dumps({
        "version": "0.1", "http": {"addr": REGISTRY}, "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": str(host.folder / "registry")}}}))
    host.start("docker-registry", "serve", "registry.yml")
    host.run("sh", "-ec", PACKAGES)
    host.run("sh", "-ec", "umoci init --layout oci; umoci new --image oci:debian;"
             'umoci raw add-layer --image oci:debian "$0"', images.debian_root())
    host.wait_for_port(5000)
    host.run("skopeo", "copy", "-q", "--dest-tls-verify=false", "oci:oci:debian",
             f"docker://{DEBIAN}")


@pytest.mark.callers("root", "user", "ranged")
def test_debian(caller, host, registry):
    assert "layer 1 of 1" in (run := ctl(caller, "image", "pull", "--insecure", DEBIAN)).err, run
    box = Box(caller, "--image", DEBIAN, "--workspace-mode", "scratch", "--allow", "allowed.test",
              "--allow-private", RANGE)
    ctl(caller, "cp", host.www / "one.deb", f"{box.id}:one.deb").ok()
    assert box.sh("dpkg -i one.deb >&2 && one").ok() == "one"
    useradd = box.sh("useradd -m ada && stat -c %U /home/ada")
    if not images.has_many_ids(caller):
        assert useradd.out != "ada\n" and "/etc/subuid" in run.err
        return
    assert useradd.ok() == "ada"
    assert box.sh("""set -e
        echo 'deb [trusted=yes] http://allowed.test/ ./' >/etc/apt/sources.list
        apt-get update >&2; apt-get install -y two >&2; two""").ok() == "two"
    assert box.sh("setpriv --reuid ada --regid ada --init-groups id -un").ok() == "ada"
    assert "allowed.test 80 /two.deb" in host.requests()


@pytest.mark.callers("user")
def test_a_failed_pull_leaves_nothing(caller, registry):
    refused(ctl(caller, "image", "pull", "-q", "--insecure", f"{REGISTRY}/absent"), "cannot pull")
    refused(ctl(caller, "image", "pull", "-q", DEBIAN), "cannot pull", "HTTP")
    assert images.listed(caller) == [] and images.stored(caller, "sandboxes") == []
