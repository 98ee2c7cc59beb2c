"""Package installs: real pip and npm, against an index on the test host."""

import json

import pytest

from support import processes, registry, servers
from support.persistent import Box, refused
from support.registry import NPM_INDEX, PIP_INDEX, permit
from support.testhost import RANGE
from support.timing import scaled, wait_until

VERSION = "python3 -c 'import alpha; print(alpha.VERSION)'"
one_caller = pytest.mark.callers("user")


@pytest.fixture(autouse=True)
def published(host):
    registry.publish(host)


def install(box, *args):
    """The arguments are options, if any, then the box's id and the specs."""
    run = box.ctl("install", "--json", *args)
    assert run.out, run
    run.result = json.loads(run.out)
    return run


def npm(box, *specs):
    return box.ctl("install", "--ecosystem", "node", box.id, *specs)


def denials(result):
    return {(each["kind"], each["target"], each["rule"]) for each in result["denials"]}


def stalled(box):
    """Start an install that stays under way, and return its client and its `sleep`."""
    client = box.caller.start("sbx-ctl", "install", box.id, "stalls")
    wait_until(lambda: box.running("sleep", "77") or client.poll() is not None, "the build", 30)
    assert client.poll() is None, client.communicate()
    return client, box.running("sleep", "77")[0]


def test_pip_packages_serve_later_commands_and_go_with_the_sandbox(caller):
    box, other = Box(caller, *permit("python")), Box(caller, *permit("python"))
    assert box.do("code", "kept = 1; import beta").status == 1
    box.do("install", "beta", "alpha<2").ok()
    assert box.sh(f"{VERSION}; alpha-tool").ok() == "1.0\n1.0"
    assert box.do("code", "import beta; kept, beta.VERSION").ok() == "(1, '1.0')"
    path = box.sh("python3 -c 'import alpha; print(alpha.__file__)'").ok()
    assert path.startswith("/packages/")
    assert "Read-only" in box.sh(f"echo >>{path}").err
    assert other.sh(VERSION).status == caller.outside(VERSION).status == 1
    assert list(caller.workspace.iterdir()) == []
    [kept] = caller.home.rglob("alpha.py")
    assert kept.is_relative_to(caller.home / ".local/share/sbx")
    box.do("kill").ok()
    wait_until(lambda: not kept.exists(), "the packages to go")


def test_npm_packages_serve_later_commands_and_outlast_a_failure(caller):
    box = Box(caller, *permit("node"))
    load = "require('@scope/beta')"
    assert box.ctl("code", "-l", "js", box.id, load).status == 1
    npm(box, "@scope/beta@^1").ok()
    assert npm(box, "fails").status == 1
    assert box.sh(f'node -p "{load}"; alpha-tool').ok() == "alpha beta\ntool"
    assert box.ctl("code", "-l", "js", box.id, load).ok() == "'alpha beta'"
    assert list(caller.workspace.iterdir()) == []
    caller.write("main.mjs", "import name from 'alpha'; console.log(name)")
    assert box.sh("node main.mjs").ok() == "alpha"


HOSTS_ALPHA = {
    "alpha.py": "VERSION = 'host'",
    "alpha-2.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: alpha\nVersion: 2.0\n",
    "alpha-2.0.dist-info/RECORD": "alpha.py,,\n",
}
PYTHON_DIRECTORIES = {
    "beside pip": "import pip; print(pip.__path__[0].removesuffix('/pip'))",
    "site-packages": "import site; print(site.getsitepackages()[0])",
    "user site-packages": "import site; print(site.getusersitepackages())",
    "PYTHONPATH": "print('/usr/local/share/modules')",
}


@one_caller
@pytest.mark.parametrize("where", PYTHON_DIRECTORIES)
def test_pip_installs_what_the_host_has_too(caller, where):
    directory = caller.run("python3", "-c", PYTHON_DIRECTORIES[where]).ok()
    if where == "user site-packages":
        for path, text in HOSTS_ALPHA.items():
            caller.write(f"{directory}/{path}", text)
    else:
        caller.add_to_host(directory, HOSTS_ALPHA)
    flags = ["-e", f"PYTHONPATH={directory}"] if where == "PYTHONPATH" else []
    for spec in ("alpha", "beta"):  # asked for, and as a dependency
        box = Box(caller, *permit("python"), *flags)
        assert box.sh(VERSION).ok() == "host"
        box.do("install", spec).ok()
        assert box.sh("/packages/python/bin/python -Ic 'import alpha; print(alpha.VERSION)'"
                      ).ok() == "2.0"
        # A PYTHONPATH that the policy sets comes first.
        assert box.sh(VERSION).ok() == ("host" if flags else "2.0")


@one_caller
def test_npm_installs_what_the_host_has_too(caller):
    directory = caller.run("npm", "root", "--global").ok()
    caller.add_to_host(directory, {"alpha/package.json": '{"name": "alpha", "version": "1.0.0"}',
                                   "alpha/index.js": "module.exports = 'host'"})
    load = "node -p 'require(\"alpha\")'"
    for spec in ("alpha", "@scope/beta"):  # asked for, and as a dependency
        box = Box(caller, *permit("node"), "-e", f"NODE_PATH={directory}")
        assert box.sh(load).ok() == "host"
        npm(box, spec).ok()
        assert box.sh(load).ok() == "alpha"


@one_caller
def test_pip_sees_what_an_earlier_install_brought(caller, host):
    box = Box(caller, *permit("python"))
    box.do("install", "alpha==1.0").ok()
    host.clear_logs()
    box.do("install", "beta").ok()
    assert box.sh("python3 -c 'import beta; print(beta.VERSION)'").ok() == "1.0"
    assert host.requests() and not any("alpha" in line for line in host.requests())


@one_caller
@pytest.mark.parametrize("setting", ["user = true", "target = /tmp/elsewhere", "no-deps = true",
                                     "prefix = /tmp/elsewhere", "root = /tmp/elsewhere"])
def test_the_hosts_pip_settings_do_not_divert_an_install(caller, setting):
    caller.add_to_host("/usr/local/etc/pip", {"pip.conf": f"[install]\n{setting}\n"})
    box = Box(caller, *permit("python"), "-e", "XDG_CONFIG_DIRS=/usr/local/etc")
    assert f"install.{setting.split()[0]}=" in box.sh("python3 -m pip config list").ok()
    box.do("install", "beta").ok()
    assert box.sh(VERSION).ok() == "2.0"


@one_caller
def test_a_failed_pip_install_changes_nothing_and_an_upgrade_replaces(caller):
    box = Box(caller, *permit("python"))
    box.do("install", "alpha==1.0").ok()
    failed = box.do("install", "alpha==2.0", "absent")
    assert failed.status == 1 and "absent" in failed.err
    assert box.sh(VERSION).ok() == "1.0"
    box.do("install", "alpha==2.0").ok()
    assert box.sh(VERSION).ok() == "2.0"


def test_an_unlisted_ecosystem_is_a_denial(caller, host):
    for flags, ecosystem in (([], "python"), (permit("python"), "node")):
        box = Box(caller, *flags)
        run = install(box, "--ecosystem", ecosystem, box.id, "alpha")
        assert run.status == 126, run
        assert denials(run.result) == {("operation", ecosystem, "package_install.ecosystems")}
    assert host.requests() == []


def test_a_bad_spec_stops_the_whole_install(caller, host):
    box = Box(caller, *permit("python", "node"))
    for spec in ("", "-e.", "./alpha", "alpha; touch x", "$(id)", f"{PIP_INDEX}/alpha", "a.WHL"):
        refused(box.do("install", "alpha", spec), "does not name a package")
        refused(npm(box, "alpha", spec), "does not name a package")
    assert box.do("install").status == box.do("install", "--").status == 125
    refused(box.ctl("install", "--ecosystem", "cargo", box.id, "alpha"), "cargo")
    assert host.requests() == []


def test_only_the_installer_reaches_the_index_and_it_dies_with_its_client(caller, host):
    box = Box(caller, *permit("python"))
    client, sleeper = stalled(box)
    assert "allowed.test 80 /registry/simple/stalls/index.html" in host.requests()
    host.clear_logs()
    fetch = f"curl -fsS {PIP_INDEX}/alpha/"
    pip = f"python3 -m pip install --retries 0 --target /tmp/site -i {PIP_INDEX} alpha"
    assert box.sh(f"{fetch} || {pip} --trusted-host allowed.test").status == 1
    assert host.requests() == []
    assert caller.works_outside(fetch)
    assert box.sh("pgrep -x sleep").status == 1
    client.kill()
    wait_until(lambda: not processes.status(sleeper), "the installer to end")
    assert box.sh("echo alive").ok() == "alive"


@one_caller
def test_killing_the_sandbox_ends_an_install(caller):
    box = Box(caller, *permit("python"))
    client, sleeper = stalled(box)
    box.do("kill").ok()
    assert client.wait(scaled(10)) != 0
    wait_until(lambda: not processes.status(sleeper), "the installer to end")


def test_the_timeout_is_the_installs_own_and_cannot_be_raised(caller):
    box = Box(caller, *permit("python"), "--set", "package_install.timeout=300ms")
    run = install(box, "--timeout", "1h", box.id, "stalls")
    assert (run.status, run.result["ended"]) == (124, "timeout")
    assert denials(run.result) == {("limit", "timeout", "package_install.timeout")}
    names = [processes.status(pid).get("Name") for pid in processes.descendants(box.supervisor)]
    assert all(name.startswith("sbx") for name in names if name), names


@one_caller
def test_the_timeout_kills_what_a_build_started(caller):
    box = Box(caller, *permit("python"), "--set", f"package_install.timeout={scaled(4)}")
    client, sleeper = stalled(box)
    assert client.wait(scaled(20)) == 124
    assert not processes.status(sleeper)


@one_caller
def test_the_index_is_by_default_the_callers_and_a_commands_limits_do_not_apply(caller, host):
    caller.write("../.config/pip/pip.conf",
                 "[global]\nindex-url = https://allowed.test/registry/simple\n")
    caller.write("../.npmrc", f"registry={NPM_INDEX}\n")
    trusted = caller.write(caller.home / "ca.pem", host.ca_pem.read_text())
    box = Box(caller, "--set", "package_install.ecosystems=[pip, npm]", "--allow-private", RANGE,
              "--timeout", "100ms", "--program", "python3", "--program", "cat",
              "-e", f"LOOK_AT={caller.write('secret')}",
              env={"PIP_CERT": str(trusted)})
    box.do("install", "alpha").ok()
    assert "allowed.test 443 /registry/simple/alpha/index.html" in host.requests()
    run = box.ctl("code", "--timeout", "1m", box.id, "import alpha; alpha.VERSION")
    assert run.ok() == "'2.0'"
    npm(box, "looks").ok()
    seen = box.ctl("exec", "--timeout", "1m", box.id, "cat",
                   "/packages/node/node_modules/looks/seen").ok()
    assert "secret: No such file" in seen


RIGHT = f"[global]\nindex-url = {PIP_INDEX}\n"
WRONG = PIP_INDEX.replace("allowed", "denied")


@one_caller
@pytest.mark.parametrize("file, text, env", [
    (".config/pip/pip.conf", f"[global]\n  timeout = 9\n  index-url = {PIP_INDEX}\n", {}),
    (".config/pip/pip.conf", f"[global]\nindex-url =\n  # {WRONG}\n\n  {PIP_INDEX}\n", {}),
    ("moved/pip/pip.conf", RIGHT, {"XDG_CONFIG_HOME": "moved"}),
    ("named", RIGHT, {"PIP_CONFIG_FILE": "named"}),
], ids=["indented", "commented out", "moved", "named"])
def test_pips_settings_are_read_as_pip_reads_them(caller, host, file, text, env):
    key = "extra-index-url" if "PIP_CONFIG_FILE" in env else "index-url"
    caller.write(caller.home / ".pip/pip.conf", f"[global]\n{key} = {WRONG}\n")
    caller.write(caller.home / file, text)
    env = {name: str(caller.home / path) for name, path in env.items()}
    pips = caller.run("python3", "-m", "pip", "config", "list", env=env).ok()
    assert PIP_INDEX in pips and WRONG not in pips
    box = Box(caller, *permit("python", indexes=[]), "-e", "PIP_RETRIES=0", env=env)
    box.do("install", "alpha").ok()
    assert {line.split()[0] for line in host.requests()} == {"allowed.test"}


@one_caller
def test_the_installer_reaches_no_host_but_the_index(caller, host):
    page = host.www / "registry/simple/elsewhere/index.html"
    page.parent.mkdir()
    page.write_text('<!DOCTYPE html><a href="http://denied.test/elsewhere-1-py3-none-any.whl">')
    for more, asked in (([], []), (["denied.test"], ["denied.test"])):
        box = Box(caller, *permit("python", indexes=[PIP_INDEX, *more]), "-e", "PIP_RETRIES=0")
        run = install(box, box.id, "elsewhere")
        assert [line.split()[0] for line in host.requests() if "denied" in line] == asked
        assert denials(run.result) == (
            set() if more else {("network", "denied.test", "package_install.indexes")})


@pytest.mark.callers("root")
def test_an_install_for_another_user_is_audited_under_the_sandboxs_id(caller):
    log = caller.home / "audit.jsonl"
    box = Box(caller, *permit("python"), "--user", "nobody", "--workspace-mode", "scratch",
              "--audit", log, "--principal", "ada")
    run = install(box, box.id, "alpha")
    assert (run.status, run.result["principal"]) == (0, "ada"), run
    assert box.sh(VERSION).ok() == "2.0"
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert [each["argv"] for each in records if each["event"] == "install"] == [["python", "alpha"]]
    assert any(each["event"] == "connection" for each in records)
    assert {(each["sandbox"], each["principal"]) for each in records} == {(box.id, "ada")}


def test_a_native_module_loads_from_the_package_folder_under_an_allowlist(caller):
    box = Box(caller, *permit("python"), "--program", "python3")
    box.do("install", "native").ok()
    assert box.do("code", "import native; native.library.answer()").ok() == "42"
    assert box.do("exec", "native-tool").status == 126


@one_caller
def test_a_package_with_unreadable_files_does_not_stop_later_installs(caller):
    box = Box(caller, *permit("node"))
    npm(box, "locks").ok()
    npm(box, "alpha").ok()
    assert box.sh("alpha-tool").ok() == "tool"


@one_caller
def test_installs_asked_for_at_once_all_take_effect(caller):
    box = Box(caller, *permit("python"))
    clients = [caller.start("sbx-ctl", "install", box.id, name) for name in ("alpha", "native")]
    assert [client.wait(scaled(60)) for client in clients] == [0, 0]
    box.sh("python3 -c 'import alpha, native'").ok()


def test_no_sandbox_can_write_anothers_packages(caller):
    Box(caller, *permit("python"))
    [folder] = (caller.home / ".local/share/sbx/sandboxes").glob("*/packages/python")
    assert not caller.works_inside(f"touch {folder}/planted", "--write", caller.home)
    assert caller.works_inside(f"touch {caller.home}/.local/share/other", "--write", caller.home)


@one_caller
def test_a_sandbox_cannot_choose_its_index_through_a_file_that_it_can_write(caller, host):
    settings = caller.write(caller.home / ".config/pip/pip.conf",
                            f"[global]\nindex-url = {PIP_INDEX}\n")
    box = Box(caller, *permit("python", indexes=[]), "--write", settings.parent,
              "-e", "PIP_RETRIES=0", env={"PIP_INDEX_URL": PIP_INDEX})
    box.sh(f"echo extra-index-url = {PIP_INDEX.replace('allowed', 'denied')} >>{settings}")
    box.do("install", "alpha").ok()
    assert {line.split()[0] for line in host.requests()} == {"allowed.test"}


@one_caller
def test_a_link_planted_for_the_certificates_shows_the_installer_nothing(caller, host):
    secret = caller.write(caller.home / "private/key", "hush")
    trusted = caller.write("ca.pem", host.ca_pem.read_text())
    box = Box(caller, *permit("node"), "-e", f"LOOK_AT={trusted}",
              env={"SSL_CERT_FILE": str(trusted)})
    npm(box, "alpha").ok()
    box.sh(f"ln -sf {secret} ca.pem").ok()
    npm(box, "looks")
    assert "hush" not in box.sh("cat /packages/node/node_modules/looks/seen").out


@one_caller
@pytest.mark.parametrize("settings, spec, works", [
    (f"[global]\nindex-url = {WRONG}\n[install]\nindex-url = {PIP_INDEX}", "alpha", True),
    (f"{RIGHT}[download]\nindex-url = {WRONG}", "alpha", True),
    (f"{RIGHT}no-index = true", "alpha", False),
    (f"{RIGHT}only-binary = :all:", "stalls", False),
], ids=["its own section", "another section", "no-index", "only-binary"])
def test_an_install_follows_pips_effective_settings(caller, host, settings, spec, works):
    caller.write("../.config/pip/pip.conf", settings)
    run = Box(caller, *permit("python", indexes=[])).do("install", spec)
    assert (run.status == 0) == works, run
    assert not [line for line in host.requests() if "denied" in line or "tar.gz" in line]
    assert bool(host.requests()) != ("no-index" in settings)


@one_caller
def test_an_install_follows_npms_scopes_and_ignore_scripts(caller, host):
    caller.write("../.npmrc", f"registry={NPM_INDEX}\nignore-scripts=true\n"
                              f"@scope:registry={NPM_INDEX.replace('allowed', 'dual')}\n")
    npm(Box(caller, *permit("node", indexes=[])), "@scope/beta", "fails").ok()
    assert "dual.test 80 /registry/npm/@scope/beta" in host.requests()
    assert "allowed.test 80 /registry/npm/@scope/beta" not in host.requests()


@one_caller
def test_a_private_index_works_and_no_build_script_sees_its_password(caller, host):
    place, password = f"allowed.test:{servers.private_registry(host)}", servers.PROXY_PASSWORD
    caller.write("../.config/pip/pip.conf", "[global]\nindex-url = "
                 f"http://{servers.PROXY_USER}:{password}@{place}/registry/simple\n")
    caller.write("../.npmrc",
                 f"registry=http://{place}/registry/npm/\n//{place}/:_authToken={password}")
    box = Box(caller, *permit("python", "node", indexes=["allowed.test"]))
    box.do("install", "beta").ok()
    npm(box, "spies").ok()
    for seen in (box.do("install", "spies").err, box.sh("cat /node_modules/spies/seen").ok()):
        assert "spied" in seen and "PATH=" in seen and password not in seen
    assert not caller.works_outside(f"curl -sf http://{place}/small")
