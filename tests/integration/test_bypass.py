"""Changing the language does not change the answer.

Each forbidden effect is tried through each language, then repeated where it is allowed.
"""

import signal

import pytest

from support.testhost import ADDRESS, RANGE
from support.timing import scaled

# Each takes the effect's name and one argument, and succeeds only if the effect came about.
SOURCES = {
    "bash": """
        case $1 in
        read) read -r -n 1 byte <"$2" ;;
        write) test -e "$2" && printf x >>"$2" ;;
        connect) read -r line </dev/tcp/$2/7000 ;;
        signal) kill "$2" ;;
        # Bash retries a failed fork for 15 seconds.
        fork) exec sh -c 'for i in $(seq $0); do sleep 60 & done' "$2" ;;
        esac
    """,
    "python3": """if True:
        import os, socket, sys, time
        effect, what = sys.argv[1:]
        if effect == "read":
            assert open(what).read(1)
        elif effect == "write":
            os.write(os.open(what, os.O_WRONLY | os.O_APPEND), b"x")
        elif effect == "connect":
            assert socket.create_connection((what, 7000)).recv(1)
        elif effect == "signal":
            os.kill(int(what), 15)
        else:
            for _ in range(int(what)):
                if os.fork() == 0:
                    time.sleep(60)
                    os._exit(0)
    """,
    "perl": """
        use Fcntl;
        use IO::Socket::INET;
        my ($effect, $what) = @ARGV;
        my %effects = (
            read => sub { open(F, "<", $what) and read(F, $_, 1) },
            write => sub { sysopen(F, $what, O_WRONLY | O_APPEND) and syswrite(F, "x") },
            connect => sub { my $s = IO::Socket::INET->new("$what:7000"); $s and <$s> },
            signal => sub { kill "TERM", $what },
            fork => sub { for (1 .. $what) { (fork // return) or sleep 60, exit } 1 },
        );
        exit !$effects{$effect}->();
    """,
    "node": """
        const fs = require("fs"), [effect, what] = process.argv.slice(2);
        process.exitCode = 1;
        const done = worked => process.exit(worked ? 0 : 1);
        const start = () => require("child_process").spawn("sleep", ["60"], {stdio: "ignore"}).pid;
        ({
            read: () => done(fs.readFileSync(what).length),
            write: () => done(fs.writeSync(fs.openSync(what, fs.constants.O_WRONLY), "x")),
            connect: () => require("net").connect(7000, what).on("data", done),
            signal: () => done(process.kill(+what)),
            fork: () => done(Array.from({length: what}).every(start)),
        })[effect]();
    """,
}


@pytest.fixture(params=[*SOURCES, "static-c"])
def program(request, caller, build, nesting):
    if request.param == "static-c":
        return caller.write("effect", build("effect", "-static").read_bytes(), 0o755)
    return f"{request.param} {caller.write('effect', SOURCES[request.param])}"


def test_read_a_hidden_file(caller, program):
    caller.write(".env", "secret")
    assert not caller.works_inside(f"{program} read .env", "--hide", ".env")
    assert caller.works_inside(f"{program} read .env")


def test_write_outside_the_workspace(caller, program):
    target = caller.write(caller.home / "data/file")
    script = f"{program} write {target}"
    assert not caller.works_inside(script)
    assert not caller.works_inside(script, "--read", target.parent)
    assert target.read_text() == ""
    assert caller.works_inside(script, "--write", target.parent)
    assert target.read_text() == "x"


def test_reach_an_unlisted_host(caller, program):
    script = f"{program} connect {ADDRESS}"
    assert not caller.works_inside(script)
    assert not caller.works_inside(script, "--allow", "allowed.test:7000", "--allow-private", RANGE)
    assert caller.works_inside(script, "--allow", f"{ADDRESS}:7000", "--allow-private", RANGE)


def test_signal_a_host_process(caller, program):
    other = caller.start("sleep", "600")
    script = f"{program} signal {other.pid}"
    assert not caller.works_inside(script)
    assert other.poll() is None
    assert caller.works_outside(script)
    assert other.wait(scaled(10)) == -signal.SIGTERM


def test_pass_the_process_limit(caller, program):
    script = f"exec {program} fork 40"
    assert caller.inside(script, "--pids", "30").status in (1, 2)
    assert caller.inside(script, "--pids", "100").status == 0


# Each leaves in `argv` a way to run /usr/bin/dash, or in `target` a descriptor of it.
ROUTES = {
    "its name": "argv = ['dash']",
    "another name": "argv = ['sh']",
    "another path": "argv = ['/proc/self/root/bin/../bin/dash']",
    "a symbolic link": "os.symlink(DASH, '/tmp/a'); argv = ['/tmp/a']",
    "a copy": "shutil.copy(DASH, '/tmp/a'); argv = ['/tmp/a']",
    "a copy in the workspace": "shutil.copy(DASH, 'a'); argv = ['./a']",
    "a #! line": ("with open('/tmp/a', 'w') as a: a.write(f'#!{DASH}\\necho ran')\n"
                  "os.chmod('/tmp/a', 0o755); argv = ['/tmp/a']"),
    "the loader": "argv = [LOADER, DASH]",
    "the loader on a copy": "shutil.copy(DASH, '/tmp/a'); argv = [LOADER, '/tmp/a']",
    "a copy of the loader": "shutil.copy(LOADER, '/tmp/a'); argv = ['/tmp/a', DASH]",
    "a descriptor": "target = os.open(DASH, os.O_PATH)",
    "a memory file": "target = os.memfd_create('a'); os.write(target, open(DASH, 'rb').read())",
}
REFUSALS = {"allow": ["--program", "python3"], "deny": ["--deny-program", "dash"],
            "languages": ["--language", "python"]}


@pytest.mark.parametrize("route", ROUTES)
def test_run_a_refused_program(caller, route):
    source = f"""
import os, shutil
DASH, LOADER, argv, target = '/usr/bin/dash', os.path.realpath('/usr/bin/ld.so'), ['a'], None
print('trying', flush=True)
{ROUTES[route]}
argv += ['-c', 'echo ran']
os.execve(target, argv, {{}}) if target else os.execvp(argv[0], argv)
"""
    for flags in REFUSALS.values():
        run = caller.sbx(*flags, "python3", "-c", source)
        assert run.out == "trying\n" and run.status != 0, run
    assert caller.sbx("--deny-program", "perl", "python3", "-c", source).ok() == "trying\nran"


@pytest.mark.parametrize("flags", [["--program", "bash", "--program", "ln"],
                                   ["--deny-program", "tool"]], ids=["allow", "deny"])
def test_run_a_refused_program_by_a_hard_link(caller, flags):
    tool = caller.write("bin/tool", "#!/bin/bash\n", 0o755)
    script = "ln -f bin/tool link && ./link"
    env = {"PATH": f"{tool.parent}:{caller.env['PATH']}"}
    assert not caller.works_inside(script, *flags, env=env)
    assert caller.works_inside(script, env=env)
