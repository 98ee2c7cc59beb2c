"""Traffic through the allowlist, beside pasta (which filters nothing) and no sandbox."""

import os
import resource
import subprocess
from pathlib import Path

from bench.rig import ALLOW_PRIVATE, interleave
from bench.table import Row
from support import machine, processes, testhost

NAME = "allowed.test"
WEB_PORT = 8000
SINK_PORT = 8001
OPEN_CONNECTIONS = 5000
RULES = 10_000
ROUNDS = 5

SBX = ["sbx-run", "--allow", f"{NAME}:{WEB_PORT}-{SINK_PORT}", *ALLOW_PRIVATE, "--"]
PASTA = ["pasta", "--quiet", "--config-net", "--ipv4-only", "--no-map-gw",
         "-t", "none", "-u", "none", "-T", "none", "-U", "none"]

# The test host's own nginx logs every request and holds few connections.
NGINX_CONF = f"""
daemon off;
master_process off;
pid bench.pid;
events {{ worker_connections {OPEN_CONNECTIONS * 2}; }}
http {{
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    access_log off;
    sendfile on;
    keepalive_requests 1000000;
    server {{
        listen {WEB_PORT} backlog=4096;
        root www;
        location = /small {{ return 200 "hello\\n"; }}
    }}
}}
"""


def start_servers(rig):
    host = rig.host
    (host.www / "large").write_bytes(os.urandom(1 << 20) * 128)
    (host.folder / "bench.conf").write_text(NGINX_CONF)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    host.start("prlimit", f"--nofile={most_files}", "nginx", "-p", host.folder,
               "-c", "bench.conf", "-e", "stderr")
    host.start(rig.build("sink"), str(SINK_PORT))
    for port in (WEB_PORT, SINK_PORT):
        host.wait_for_port(port)
    # Closed connections would fill this private namespace's ports, and slow later rows tenfold.
    Path("/proc/sys/net/ipv4/tcp_max_tw_buckets").write_text("1000")
    # pasta copies the interface that has the default route. The test host forwards nothing.
    machine.ip("route", "replace", "default", "via", testhost.ADDRESS)


def caller_for_pasta():
    """An ordinary user, unless this machine keeps the device that pasta needs for root."""
    if os.stat("/dev/net/tun").st_mode & 0o006 == 0o006:
        return "user"
    assert machine.STARTED_BY_ROOT, "pasta needs /dev/net/tun, which only root may open here"
    return "root"


def client(mode, amount):
    return ["./client", NAME, str(SINK_PORT if mode == "upload" else WEB_PORT), mode, str(amount)]


def compare(caller, argv, wrappers):
    return interleave(ROUNDS, lambda wrapper: float(caller.run(*wrapper, *argv).ok()), wrappers)


def best_uploads(caller, wrappers):
    """Debian 12's pasta often stalls or resets an upload, so a median would flatter us."""
    def rate(wrapper):
        run = caller.run(*wrapper, "timeout", "2", *client("upload", 128))
        return 0 if run.status and wrapper[:1] == ["pasta"] else float(run.ok())

    return interleave(ROUNDS + 2, rate, wrappers, summary=max)


def beside_both(what, unit, figures, **target):
    ours, pasta, bare = figures
    yield Row(what, unit, ours, pasta, "pasta", **target)
    yield Row("", unit, ours, bare, "no sandbox")


def open_connections(caller):
    process = caller.start(*SBX, *client("hold", OPEN_CONNECTIONS), stdin=subprocess.PIPE)
    failed = process.stdout.readline()
    assert failed, process.stderr.read()
    gateway = next(status for status in map(processes.status, processes.descendants(process.pid))
                   if status.get("Name") == "sbx-gateway")
    process.communicate()
    what = f"{OPEN_CONNECTIONS:,} open connections"
    yield Row(f"{what}: failures", "", int(float(failed)), at_most=0)
    yield Row(f"{what}: gateway's peak", "MiB", int(gateway["VmHWM"].split()[0]) / 1024, at_most=32)


def many_rules(caller):
    # Names and wildcards by turns; the rule that matches comes after them all.
    rules = "".join(f"    - '{'*.' * (n % 2)}host{n}.example.test'\n" for n in range(RULES - 1))
    policy = caller.write(caller.home / "rules.yaml", f"network:\n  allow:\n{rules}")
    many, one = compare(caller, client("connect", 500), [[SBX[0], "-p", policy, *SBX[1:]], SBX])
    return Row(f"a new connection among {RULES:,} rules", "us", many, one, "one rule", at_most=1.1)


def measure(rig):
    start_servers(rig)
    name = caller_for_pasta()
    print(f"as {name}")
    with rig.caller(name) as caller:
        rig.build("client", caller.workspace)
        wrappers = [SBX, [*PASTA, *(["--runas", "0"] if caller.is_root else []), "--"], []]
        yield from beside_both("download, one stream", "MB/s",
                               compare(caller, client("download", 4), wrappers), at_least=2)
        yield from beside_both("upload, one stream (best run)", "MB/s",
                               best_uploads(caller, wrappers), at_least=2)
        yield from beside_both("a new connection with one request", "us",
                               compare(caller, client("connect", 500), wrappers), at_most=1)
        yield from beside_both("round trip on an open connection", "us",
                               compare(caller, client("round-trip", 2000), wrappers), at_most=1)
        yield from open_connections(caller)
        yield many_rules(caller)
