"""Ordinary work succeeds under the default policy. Git has a file of its own."""

import pytest


def python(*lines):
    return "python3 - <<'END'\n" + "\n".join(lines) + "\nEND"


C_PROGRAM = r'''echo '#include <stdio.h>
int answer = 42;
int main(void) { printf("%d\n", answer); }' >a.c && '''

# name: (bash, its whole output)
WORK = {
    "gcc": (C_PROGRAM + "gcc a.c -o a && ./a", "42"),
    "gcc-static": (C_PROGRAM + "gcc -static a.c -o a && ./a", "42"),
    "address-sanitizer": (C_PROGRAM + "gcc -fsanitize=address a.c -o a && ./a", "42"),
    "parallel-make": (
        r"printf 'all: a b\n\t@cat a b\na b:\n\t@echo $@ >$@\n' >Makefile && make -j2", "a\nb"),
    "gdb": (
        C_PROGRAM + "gcc -g a.c -o a && gdb -nx -batch -ex 'break main' -ex run "
        "-ex 'print answer = 7' -ex continue ./a 2>&1 | grep -E '^7$|randomization'", "7"),
    "strace": ("strace -f -o log sh -c '/bin/true; /bin/true' && grep -c 'execve(' log", "3"),
    "java": (
        "echo 'class A { public static void main(String[] a) throws Exception { "
        "java.net.InetAddress.getLocalHost(); "
        "System.out.println(new ProcessBuilder(\"true\").start().waitFor()); } }' >A.java "
        "&& javac A.java && java A", "0"),
    "ssh-keygen": (
        "mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id && "
        "ssh-keygen -y -f ~/.ssh/id | cut -d' ' -f1", "ssh-ed25519"),
    "ssh-agent": (
        "ssh-keygen -q -t ed25519 -N '' -f k && "
        "ssh-agent sh -c 'ssh-add -q k && ssh-add -l' | grep -c ED25519", "1"),
    "ssh-reads-its-configuration": ("ssh -G me@there | grep '^user '", "user me"),
    "python-venv": (
        "python3 -m venv --without-pip v && v/bin/python -c "
        "'import os, sys; print(os.path.relpath(sys.prefix))'", "v"),
    "npm": (
        "mkdir dep && echo '{\"name\": \"dep\", \"version\": \"1.0.0\"}' >dep/package.json && "
        "echo 'console.log(42)' >dep/index.js && "
        "echo '{\"scripts\": {\"test\": \"node -r dep -e 0\"}}' >package.json && "
        "npm install -s --offline --install-links ./dep && npm test -s", "42"),
    "node-child": (
        "node -e 'process.stdout.write("
        "child_process.execFileSync(process.execPath, [\"-p\", \"6*7\"]))'", "42"),
    "node-looks-at-the-machine": (
        "node -p 'os.cpus().length > 0 && os.userInfo().uid == process.getuid() && "
        "Object.keys(os.networkInterfaces()).join()'", "lo"),
    "node-watches-a-file": (
        "node -e 'fs.watch(\".\", (_, name) => { console.log(name); process.exit() }); "
        "fs.writeFileSync(\"f\", \"\")'", "f"),
    "perl-fork": ("perl -e 'exit 3 unless fork; wait; print $? >> 8'", "3"),
    "multiprocessing": (
        python("import multiprocessing", "print(multiprocessing.Pool(2).map(abs, [-1, -2]))"),
        "[1, 2]"),
    "asyncio": (
        python("import asyncio", "print(asyncio.run(asyncio.to_thread(abs, -1)))"), "1"),
    "sqlite-with-a-write-ahead-log": (
        python("import sqlite3", "db = sqlite3.connect('db')",
               "print(db.execute('pragma journal_mode=wal').fetchone()[0])",
               "db.execute('create table t (a)')"), "wal"),
    "unix-sockets": (
        python("import socket", "for name in ('s', '/tmp/s', '\\0abstract'):",
               "    server = socket.socket(socket.AF_UNIX); server.bind(name); server.listen()",
               "    print(socket.socket(socket.AF_UNIX).connect_ex(name))"), "0\n0\n0"),
    "localhost": (
        python("import socket", "server = socket.create_server(('127.0.0.1', 0))",
               "print(socket.create_connection(('localhost', server.getsockname()[1]))"
               ".getpeername()[0])"), "127.0.0.1"),
    "ipv6-loopback": (
        python("import socket",
               "server = socket.create_server(('::1', 0), family=socket.AF_INET6)",
               "print(socket.create_connection(server.getsockname()[:2]).getpeername()[0])"),
        "::1"),
    "udp": (
        python("import socket", "s = socket.socket(type=socket.SOCK_DGRAM)",
               "s.bind(('127.0.0.1', 53)); s.sendto(b'x', s.getsockname()); print(s.recv(1))"),
        "b'x'"),
    "low-ports-and-ports-taken-on-the-host": (
        python("import socket", "for port in (1, 80, 7100):",
               "    print(socket.create_server(('127.0.0.1', port)).getsockname()[1])"),
        "1\n80\n7100"),
    "open-a-terminal": (
        python("import os", "print(os.ttyname(os.openpty()[1]))"), "/dev/pts/0"),
    "script": ("script -qec 'test -t 0 && printf tty' /dev/null", "tty"),
    "rename-a-folder-across-folders": (
        "mkdir -p a/d b && perl -e 'rename \"a/d\", \"b/d\" or die' && ls b", "d"),
    "hard-link-across-folders": ("mkdir a b && touch a/f && ln a/f b/f && stat -c %h a/f", "2"),
    "fifo": ("mkfifo p && { echo x >p & cat p; }", "x"),
    "file-lock": ("flock l flock -n l true; echo $?", "1"),
    "copy-with-attributes": (
        "touch -d @5 a && chmod 751 a && cp -a a b && stat -c '%a %Y' b", "751 5"),
    "archive-of-another-owner": (
        "touch f && tar cf t.tar --owner=1234 --group=1234 f && rm f && tar xf t.tar && ls f", "f"),
    "device-links": ("echo x >/dev/null && cat <(echo ok) >/dev/stdout", "ok"),
    "random-and-zero": ("for d in zero random urandom; do head -c 2 /dev/$d; done | wc -c", "6"),
    "run-a-temporary-file": (
        r"f=$(mktemp) && printf '#!/bin/sh\necho ok\n' >$f && chmod +x $f && $f", "ok"),
    "var-tmp": ("f=$(mktemp -p /var/tmp) && echo ok >$f && cat $f", "ok"),
    "run-from-memory": (
        python("import os", "fd = os.memfd_create('m')",
               "os.write(fd, open('/bin/echo', 'rb').read())",
               "os.execve(fd, ['echo', 'ok'], {})"), "ok"),
    "system-v-memory": ("ipcmk -M 4096 >/dev/null && ipcs -m | grep -c 4096", "1"),
    "process-tools": ("sleep 60 & ps -o pid= -p $! >/dev/null && kill $!; wait $!; echo $?", "143"),
    "lower-ones-own-limits": ("ulimit -n 64 && nice -n 3 bash -c 'ulimit -n'", "64"),
    "scheduling-of-oneself": ("ionice -c 3 chrt --batch 0 setsid -w echo ok", "ok"),
    "time-zones": ("TZ=Asia/Tokyo date -d @0 +%H", "09"),
    "alternatives": ("echo a b | awk '{ print $2 }'", "b"),
    "certificate-authorities": (
        python("import ssl", "print(len(ssl.create_default_context().get_ca_certs()) > 0)"),
        "True"),
}


@pytest.mark.parametrize("name", WORK)
def test_work(caller, name):
    script, output = WORK[name]
    run = caller.inside(script, timeout=60)
    assert run.ok() == output
    assert "sbx-run:" not in run.err


def test_a_new_file_belongs_to_the_caller(caller):
    assert caller.inside("echo hi >a && cat a").ok() == "hi"
    info = (caller.workspace / "a").stat()
    assert (info.st_uid, info.st_gid) == (caller.uid, caller.gid)


def test_the_workspace_keeps_its_path(caller):
    assert caller.inside("pwd; pwd -P").ok().split() == [str(caller.workspace)] * 2


def test_caches_in_the_home_are_writable_and_private(caller):
    assert caller.works_inside("mkdir -p ~/.cache/uv && touch ~/.cache/uv/x")
    assert not (caller.home / ".cache").exists()
    assert not caller.works_inside("test -e ~/.cache/uv/x")


def test_the_user_and_the_machine_have_names(caller):
    script = python("import getpass, grp, os, pwd, socket", "user = pwd.getpwuid(os.getuid())",
                    "assert user.pw_name == getpass.getuser()",
                    "assert user.pw_dir == os.environ['HOME']", "grp.getgrgid(os.getgid())",
                    "assert socket.gethostbyname(socket.gethostname()).startswith('127.')",
                    "print(user.pw_name, socket.gethostname())")
    assert caller.inside(script).ok() == ("sandbox sbx" if caller.is_root else "tester sbx")


def test_a_user_with_no_account_gets_a_name(caller):
    caller.mount(caller.write(caller.home / "passwd", "x:x:9:9::/:/bin/sh\n"), "/etc/passwd")
    del caller.env["USER"]
    assert not caller.works_outside("whoami")
    assert caller.works_inside("whoami")


def test_a_virtual_environment_made_outside_works_inside(caller):
    caller.outside("python3 -m venv --without-pip .venv").ok()
    caller.env["PATH"] = f"{caller.workspace}/.venv/bin:{caller.env['PATH']}"
    script = "touch .venv/bin/new && python3 -c 'import sys; print(sys.prefix)'"
    assert caller.inside(script).ok() == f"{caller.workspace}/.venv"


def test_the_processors_are_counted_as_outside(caller):
    script = "nproc; getconf _NPROCESSORS_ONLN; cat /sys/devices/system/cpu/online"
    assert caller.inside(script).ok() == caller.outside(script).ok()
