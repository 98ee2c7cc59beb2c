"""A whole run of /bin/true beside each other sandbox that is on PATH.

Each gets user, mount, pid and network namespaces, the system read-only and a writable workspace,
as far as it has them, and whatever filter it loads by default.
"""

import json
import os
import shutil

from bench.suites.start import TRUE, bubblewrap
from bench.table import Row


def oci(caller, program):
    bundle = caller.mkdir(f"../{os.path.basename(program)}")
    caller.mkdir(bundle / "rootfs")
    caller.run(program, "spec", "--rootless", cwd=bundle).ok()
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(args=[TRUE], terminal=False)
    config["linux"]["namespaces"] = [
        {"type": kind} for kind in ("user", "mount", "pid", "network", "ipc", "uts")]
    for kind, id in (("uid", caller.uid), ("gid", caller.gid)):
        config["linux"][f"{kind}Mappings"] = [{"containerID": 0, "hostID": id, "size": 1}]
    binds = {path: "ro" for path in ("/usr", "/etc", "/bin", "/lib", "/lib64")}
    config["mounts"] = [mount for mount in config["mounts"] if "/sys" not in mount["destination"]]
    config["mounts"] += [{"destination": path, "source": path, "options": ["rbind", mode]}
                         for path, mode in {**binds, str(caller.workspace): "rw"}.items()
                         if os.path.exists(path)]
    caller.write(bundle / "config.json", json.dumps(config))
    return [program, "run", "--bundle", bundle, "bench"]


def crun(caller, program):
    """With no cgroup, like sbx. It would refuse a host that has both versions."""
    caller.mount("tmpfs", "/sys/fs/cgroup", "tmpfs")
    return [program, "--cgroup-manager=disabled", *oci(caller, program)[1:]]


def firejail(caller, program):
    caller.mount("tmpfs", "/run", "tmpfs")  # its state stays on the private machine
    os.chown("/run", 0, 0)
    os.chmod("/run", 0o755)
    return [program, "--quiet", "--noprofile", "--net=none", "--seccomp", "--noroot",
            "--private-dev", f"--whitelist={caller.workspace}", TRUE]


def sandbox_runtime(caller, program):
    caller.write("../.srt-settings.json", json.dumps({
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
        "network": {"allowedDomains": [], "deniedDomains": []}}))
    return [program, TRUE]


PEERS = {
    "bubblewrap": ("bwrap", lambda caller, _: [*bubblewrap(caller, caller.workspace), TRUE]),
    "crun": ("crun", crun),
    "runc": ("runc", oci),
    "firejail": ("firejail", firejail),
    "sandbox-runtime": ("srt", sandbox_runtime),
}


def measure(rig):
    for name, (command, prepare) in PEERS.items():
        if not (program := shutil.which(command)):
            print(f"{name} is not measured, as {command} is not on PATH")
            continue
        with rig.caller() as caller:
            rounds = 3 if name == "sandbox-runtime" else 20
            times = rig.race(caller, rounds, 8, [caller.prefix / "bin/sbx-run", TRUE],
                             prepare(caller, program))
            yield Row(f"a start beside {name}", "ms", *times, name, at_most=0.5)
