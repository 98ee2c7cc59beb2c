"""Tiny images, made from busybox-static, in each form that sbx imports.

    images.install(caller, "tiny", Env=["A=1"])
    caller.sbx("--image", "tiny", "sh", "-c", "echo $A")
"""

import functools
import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

from . import machine

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
FIRST_SUBORDINATE = 300000
MEDIA = "application/vnd.oci.image"
PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\n"
COMMANDS = ("awk cat chmod chown cp cut echo env false find grep head id ln ls mkdir mv nc pwd "
            "readlink rm sh sleep sort stat tail test touch tr true uname wc wget").split()


def entry(name, content=b"", **fields):
    """A tar entry, by default a file. Fields are TarInfo's."""
    content = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(content), **fields}.items():
        setattr(info, field, value)
    return info, content


def folder(name, mode=0o755, **fields):
    return entry(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=str(target))


def tar(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


@functools.cache
def base():
    """A layer with a shell, COMMANDS, and the users root and app."""
    return tar(*map(folder, ("bin", "etc", "root", "home")), folder("tmp", 0o1777),
               folder("home/app", uid=1500, gid=1600), entry("etc/passwd", PASSWD),
               entry("etc/group", "root:x:0:\napp:x:1600:\n"),
               entry("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
               *(symlink(f"bin/{name}", "busybox") for name in COMMANDS))


def compress(data, how):
    if how == "zstd":
        return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout
    return gzip.compress(data, 1, mtime=0) if how == "gzip" else data


def digest(data):
    return hashlib.sha256(data).hexdigest()


def _config(layers, config):
    return json.dumps({
        "architecture": ARCHITECTURE, "os": "linux", "config": config,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest(each)}" for each in layers]},
    }).encode()


def layout(caller, path, layers, compression="", **config):
    """Write an OCI layout whose image is tagged `latest`. config is as in OCI: Env, User, ..."""
    def blob(kind, data):
        caller.write(f"{path}/blobs/sha256/{digest(data)}", data)
        return {"mediaType": f"{MEDIA}.{kind}", "digest": f"sha256:{digest(data)}",
                "size": len(data)}

    kind = f"layer.v1.tar+{compression}".rstrip("+")
    manifest = blob("manifest.v1+json", json.dumps({
        "schemaVersion": 2, "config": blob("config.v1+json", _config(layers, config)),
        "layers": [blob(kind, compress(each, compression)) for each in layers]}).encode())
    manifest["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    caller.write(f"{path}/index.json", json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    return caller.write(f"{path}/oci-layout", '{"imageLayoutVersion": "1.0.0"}').parent


def install(caller, name="tiny", *layers, **config):
    """Import base() with these layers above it, and return the name."""
    source = layout(caller, caller.home / "layouts" / name, [base(), *layers], **config)
    caller.run("sbx-ctl", "image", "import", "-q", name, source).ok()
    return name


def listed(caller):
    run = caller.run("sbx-ctl", "image", "ls", "--json")
    return sorted(image["name"] for image in json.loads(run.ok()))


def store(caller):
    return caller.home / ".local/share/sbx"


def stored(caller, part):
    """The names in the store's `images`, `layers` or `sandboxes`."""
    return sorted(path.name for path in (store(caller) / part).glob("*"))


def give_id_range(caller):
    """Give the ordinary user 65536 subordinate ids, until the test ends."""
    table = caller.home / "subordinates"
    table.write_text(f"{machine.USER_NAME}:{FIRST_SUBORDINATE}:65536\n")
    for name in ("subuid", "subgid"):
        caller.mount(table, f"/etc/{name}")
    caller.has_id_range = True


def has_many_ids(caller):
    return caller.is_root or hasattr(caller, "has_id_range")


def debian_root():
    """The tarball that tests/support/debian-root made."""
    path = Path(os.environ.get("SBX_DEBIAN_ROOT",
                               Path(__file__).resolve().parents[2] / "build/debian-root.tar"))
    assert path.exists(), f"run tests/support/debian-root {path}"
    return path


def start_registry(host, address):
    """An empty registry on the test host, over plain HTTP. It is listening on return."""
    port = int(address.rpartition(":")[2])
    (host.folder / f"registry-{port}.yml").write_text(json.dumps({
        "version": "0.1", "http": {"addr": address}, "log": {"level": "error"},
        "storage": {"inmemory": {}}}))
    host.start("docker-registry", "serve", f"registry-{port}.yml")
    host.wait_for_port(port)
