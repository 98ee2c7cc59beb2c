"""Debian's servers on the test host. Each starts when first asked for, and returns its port."""

import base64
import functools
import glob
import os
import shutil

from . import machine
from .testhost import ADDRESS

NODE_WS = "/usr/share/nodejs/ws"
PROXY_USER = "someone"
PROXY_PASSWORD = "pw-7c1e9a52"

# PostgreSQL refuses to run as root, and sshd as root wants accounts and folders of its own.
_AS_USER = (["setpriv", f"--reuid={machine.USER_UID}", f"--regid={machine.USER_GID}",
             "--clear-groups", "--pdeathsig=keep"] if machine.STARTED_BY_ROOT else [])


def _users_folder(host, name):
    folder = host.folder / name
    folder.mkdir()
    os.chown(folder, machine.USER_UID, machine.USER_GID)
    return folder


def _serve(host, port, *argv):
    host.start(*argv)
    host.wait_for_port(port)
    return port


@functools.cache
def http2(host):
    """nginx with HTTP/2 over TLS, and the files of the test host's web server."""
    temporary = "".join(f"{kind}_temp_path temp;"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (host.folder / "http2.conf").write_text(f"""
        daemon off; master_process off; pid http2.pid; events {{}}
        http {{
            {temporary} access_log off;
            server {{
                listen 8443 ssl http2; root www;
                ssl_certificate ca.pem; ssl_certificate_key key.pem;
            }}
        }}""")
    return _serve(host, 8443, "nginx", "-p", host.folder, "-c", "http2.conf", "-e", "stderr")


@functools.cache
def websocket(host):
    """Sends each message back, over TLS."""
    return _serve(host, 8444, "node", "-e", f"""
        const read = require("fs").readFileSync;
        const identity = {{key: read("key.pem"), cert: read("ca.pem")}};
        const server = require("https").createServer(identity);
        new (require("{NODE_WS}").Server)({{server}})
            .on("connection", peer => peer.on("message", text => peer.send(`echo ${{text}}`)));
        server.listen(8444);""")


@functools.cache
def sshd(host):
    """Lets the ordinary user in with the key ssh/key, which is also the server's own."""
    folder = _users_folder(host, "ssh")
    host.run(*_AS_USER, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    return _serve(host, 2222, *_AS_USER, "/usr/sbin/sshd", "-De", "-f", "/dev/null", "-p", "2222",
                  "-h", folder / "key", "-o", f"AuthorizedKeysFile={folder}/key.pub",
                  "-o", "StrictModes=no", "-o", "PidFile=none")


@functools.cache
def postgres(host):
    """Takes the user `postgres`, with no password, over TLS only."""
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    data = _users_folder(host, "postgres")
    host.run(*_AS_USER, f"{programs}/initdb", "--no-sync", "-A", "trust", "-U", "postgres", data)
    (data / "pg_hba.conf").write_text("hostssl all all all trust\n")
    for source, name in (("ca.pem", "server.crt"), ("key.pem", "server.key")):
        shutil.copy(host.folder / source, data / name)
        os.chown(data / name, machine.USER_UID, machine.USER_GID)
    _serve(host, 5432, *_AS_USER, f"{programs}/postgres", "-D", data, "-l", "-F", "-h", "*",
           "-k", "", "-p", "5432", "-c", "dynamic_shared_memory_type=mmap")
    host.run("timeout", "60", "sh", "-c",
             f"until {programs}/pg_isready -q -h {ADDRESS} -U postgres; do sleep 0.02; done")
    return 5432


@functools.cache
def redis(host):
    # redis-tools holds the server under another name; redis-server adds this link and a service.
    program = host.folder / "redis-server"
    program.symlink_to("/usr/bin/redis-check-rdb")
    return _serve(host, 6379, program, "--save", "", "--protected-mode", "no")


@functools.cache
def tinyproxy(host):
    """Wants PROXY_USER and PROXY_PASSWORD, and tunnels to ports 80, 443 and 7000 only."""
    _users_folder(host, "tinyproxy")
    (host.folder / "tinyproxy.conf").write_text(
        f'Port 3128\nListen {ADDRESS}\nLogFile "{proxy_log(host)}"\nLogLevel Connect\n'
        f"BasicAuth {PROXY_USER} {PROXY_PASSWORD}\n"
        "ConnectPort 80\nConnectPort 443\nConnectPort 7000\n")
    return _serve(host, 3128, *_AS_USER, "tinyproxy", "-d", "-c", "tinyproxy.conf")


def proxy_log(host):
    return host.folder / "tinyproxy/log"


@functools.cache
def tinyproxy_for_tls(host):
    """As Squid does by default, it tunnels to port 443 alone."""
    (host.folder / "tinyproxy-tls.conf").write_text(
        f"Port 3129\nListen {ADDRESS}\nBasicAuth {PROXY_USER} {PROXY_PASSWORD}\nConnectPort 443\n")
    return _serve(host, 3129, *_AS_USER, "tinyproxy", "-d", "-c", "tinyproxy-tls.conf")


@functools.cache
def socks(host):
    """A SOCKS5 proxy that wants PROXY_USER and PROXY_PASSWORD."""
    return _serve(host, 1080, "microsocks", "-i", ADDRESS, "-u", PROXY_USER, "-P", PROXY_PASSWORD)


@functools.cache
def git_daemon(host):
    """Serves the repositories in the folder `git`, and takes pushes."""
    (host.folder / "git").mkdir(exist_ok=True)
    return _serve(host, 9418, "/usr/lib/git-core/git-daemon", "--export-all", "--reuseaddr",
                  "--enable=receive-pack", f"--base-path={host.folder}/git")


@functools.cache
def model(host):
    """See model.py. Its log is `model.log`."""
    with open(os.path.join(os.path.dirname(__file__), "model.py")) as source:
        return _serve(host, 8090, "python3", "-c", source.read(), "8090", "model.log")


@functools.cache
def private_registry(host):
    """The web server's files again, for PROXY_USER and PROXY_PASSWORD or that as a token."""
    temporary = "".join(f"{kind}_temp_path temp;"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    basic = base64.b64encode(f"{PROXY_USER}:{PROXY_PASSWORD}".encode()).decode()
    (host.folder / "private.conf").write_text(f"""
        daemon off; master_process off; pid private.pid; events {{}}
        http {{
            {temporary} access_log off;
            server {{
                listen 8091; root www;
                if ($http_authorization !~ "^(Basic {basic}|Bearer {PROXY_PASSWORD})$") {{
                    return 401;
                }}
            }}
        }}""")
    return _serve(host, 8091, "nginx", "-p", host.folder, "-c", "private.conf", "-e", "stderr")
