"""Real clients, with no proxy setting, reach real servers once a rule allows it."""

import base64
import hashlib
import json
import shutil
import tarfile
import zipfile

import pytest

from support import servers
from support.machine import USER_NAME
from support.servers_wire import allow, denials, traffic

pytestmark = pytest.mark.callers("user")


@pytest.fixture
def client(caller, host):
    """client(SCRIPT, PORT) returns the script's output, once a rule for another port failed it."""
    caller.write("ca.pem", host.ca_pem.read_text())

    def run(script, port=443):
        refused = caller.inside(script, *allow("allowed.test:1"), result=True)
        target = "allowed.test" if port in (80, 443) else f"allowed.test:{port}"
        assert refused.status not in (0, 125), refused
        assert denials(refused.result) == {("network", target, "network.allow")}
        allowed = caller.inside(script, *allow(target), result=True)
        output = allowed.ok()
        assert allowed.result["denials"] == []
        assert list(traffic(allowed.result)) == [f"allowed.test:{port}"]
        return output

    return run


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl(client, host, version):
    port = servers.http2(host)
    url = f"https://allowed.test:{port}/small"
    script = f"curl -sS --cacert ca.pem --http{version} -w '%{{http_version}} %{{num_connects}}\n'"
    assert client(f"{script} {url} {url}", port) == f"hello\n{version} 1\nhello\n{version} 0"


@pytest.mark.parametrize("scheme, port", [("http", 80), ("https", 443)])
def test_wget(client, scheme, port):
    script = f"wget -t1 -qO- --ca-certificate ca.pem {scheme}://allowed.test/small"
    assert client(script, port) == "hello"


def make_repository(caller):
    caller.outside("""set -e
        git config --global user.name Tester; git config --global user.email tester@allowed.test
        git init -qb main ~/source; cd ~/source
        echo content >file; git add file; git commit -qm one
        git clone -q --bare . ~/origin.git; git -C ~/origin.git update-server-info""").ok()
    return caller.home / "origin.git"


def test_git_over_https(caller, client, host):
    shutil.copytree(make_repository(caller), host.www / "origin.git")
    script = "GIT_SSL_CAINFO=$PWD/ca.pem git clone -q https://allowed.test/origin.git /tmp/clone"
    assert client(f"{script} && cat /tmp/clone/file") == "content"


def test_git_over_ssh(caller, client, host):
    port, origin = servers.sshd(host), make_repository(caller)
    caller.write("key", (host.folder / "ssh/key").read_text(), 0o600)
    caller.write("known", f"[allowed.test]:{port} " + (host.folder / "ssh/key.pub").read_text())
    assert client(f"""set -e
        export GIT_SSH_COMMAND="ssh -i $PWD/key -o UserKnownHostsFile=$PWD/known -o BatchMode=yes"
        git clone -q ssh://{USER_NAME}@allowed.test:{port}{origin} /tmp/clone; cd /tmp/clone
        git commit -q --allow-empty -m two; git push -q; cat file""", port) == "content"
    assert caller.outside(f"git -C {origin} log --format=%s").ok() == "two\none"


def test_pip(client, host):
    folder, name = host.www / "simple/greeter", "greeter-1.0-py3-none-any.whl"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / name, "w") as wheel:
        wheel.writestr("greeter.py", "print('hello from a wheel')")
        wheel.writestr("greeter-1.0.dist-info/METADATA",
                       "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n")
        wheel.writestr("greeter-1.0.dist-info/WHEEL",
                       "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeter-1.0.dist-info/RECORD", "")
    (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')
    assert client("""set -e
        /usr/bin/python3 -m pip --isolated -q install --disable-pip-version-check --retries 0 \
            --cert ca.pem -i https://allowed.test/simple --target /tmp/site greeter
        cd /tmp/site; /usr/bin/python3 -m greeter""") == "hello from a wheel"


def test_npm(caller, client, host):
    folder, manifest = host.www / "npm", {"name": "greeter", "version": "1.0.0"}
    folder.mkdir()
    caller.write("package/package.json", json.dumps(manifest))
    caller.write("package/index.js", "console.log('hello from a tarball')")
    with tarfile.open(folder / "greeter.tgz", "w:gz") as archive:
        archive.add(caller.workspace / "package", "package")
    digest = base64.b64encode(hashlib.sha512((folder / "greeter.tgz").read_bytes()).digest())
    dist = {"tarball": "https://allowed.test/npm/greeter.tgz",
            "integrity": f"sha512-{digest.decode()}"}
    (folder / "greeter").write_text(json.dumps({
        "name": "greeter", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": dist}}}))
    assert client("""set -e
        npm install --prefix /tmp/app --registry https://allowed.test/npm/ --cafile ca.pem \
            --no-audit --no-fund --no-update-notifier --fetch-retries 0 greeter >&2
        node /tmp/app/node_modules/greeter""") == "hello from a tarball"


def test_node_fetch(caller, client):
    caller.write("get.mjs", """
        process.stdout.write(await (await fetch("https://allowed.test/small")).text());""")
    assert client("NODE_EXTRA_CA_CERTS=ca.pem node get.mjs") == "hello"


def test_node_websocket(caller, client, host):
    port = servers.websocket(host)
    caller.write("talk.js", f"""
        const Client = globalThis.WebSocket ?? require("{servers.NODE_WS}");
        const peer = new Client("wss://allowed.test:{port}/");
        peer.onopen = () => peer.send("one");
        peer.onerror = () => process.exit(1);
        peer.onmessage = event => {{
            console.log(event.data);
            event.data == "echo one" ? peer.send("two") : peer.close();
        }};""")
    assert client("NODE_EXTRA_CA_CERTS=ca.pem node talk.js", port) == "echo one\necho two"


def test_java(caller, client, host):
    port = servers.http2(host)
    caller.write("Get.java", """
        import java.net.URI;
        import java.net.http.*;
        class Get {
            public static void main(String[] args) throws Exception {
                var answer = HttpClient.newHttpClient().send(
                    HttpRequest.newBuilder(URI.create(args[0])).build(),
                    HttpResponse.BodyHandlers.ofString());
                System.out.print(answer.version() + " " + answer.body());
            }
        }""")
    caller.outside("javac Get.java && keytool -importcert -noprompt -file ca.pem "
                   "-keystore trust -storepass public").ok()
    assert client("java -Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=public "
                  f"Get https://allowed.test:{port}/small", port) == "HTTP_2 hello"


def test_python(caller, client):
    caller.write("get.py", "from urllib.request import urlopen\n"
                 "print(urlopen('https://allowed.test/small').read().decode(), end='')")
    assert client("SSL_CERT_FILE=ca.pem /usr/bin/python3 get.py") == "hello"


def test_psql_with_tls(client, host):
    script = ("psql 'host=allowed.test user=postgres sslmode=verify-full sslrootcert=ca.pem' "
              "-Atc 'select ssl from pg_stat_ssl where pid = pg_backend_pid()'")
    assert client(script, servers.postgres(host)) == "t"


def test_redis_cli(client, host):
    script = "redis-cli -h allowed.test set key value && redis-cli -h allowed.test get key"
    assert client(script, servers.redis(host)) == "OK\nvalue"
