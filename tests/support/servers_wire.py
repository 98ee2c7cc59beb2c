"""Lets a test hold both ends of a connection through the gateway, and order every step.

A socket belongs to the network namespace that it was made in. So a command in the sandbox makes
sockets and hands them to the test, and the test makes listeners on the test host.
"""

import json
import os
import socket
import ssl
import struct
import uuid

from . import linux, processes
from .caller import Run
from .testhost import RANGE, RANGE6
from .timing import scaled

PATIENCE = scaled(10)

_AGENT = """
import json, socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind(sys.argv[1])
listener.listen()
print(open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], flush=True)
test = listener.accept()[0]
while request := test.recv(1024):
    name, family, kind = json.loads(request)
    if name is None:
        with socket.socket(family, kind) as made:
            socket.send_fds(test, [b"-"], [made.fileno()])
    else:
        try:
            found = socket.getaddrinfo(name, None, family, kind)[0][4][0]
        except socket.gaierror:
            found = None
        test.send(json.dumps(found).encode())
"""


def _family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def allow(*rules):
    """Flags that allow the rules, and let names lead to the test host."""
    flags = [word for rule in rules for word in ("--allow", rule)]
    return [*flags, "--allow-private", RANGE, "--allow-private", RANGE6]


def listen(caller, address, port=0, host=None):
    """A listener on the caller's machine, or on the given test host."""
    with open("/proc/thread-self/ns/net") as ours:
        if host:
            host.enter()
        try:
            listener = socket.create_server((address, port), family=_family(address), backlog=4096)
        finally:
            linux.setns(ours.fileno())
    listener.settimeout(PATIENCE)
    return caller.cleanup.enter_context(listener)


def port_of(listener):
    return listener.getsockname()[1]


def accept(caller, listener):
    connection = caller.cleanup.enter_context(listener.accept()[0])
    connection.settimeout(PATIENCE)
    return connection


def dial(caller, address, port):
    """Connect from the caller's machine."""
    return caller.cleanup.enter_context(socket.create_connection((address, port), PATIENCE))


def receive(connection, size):
    data = bytearray()
    while len(data) < size:
        part = connection.recv(size - len(data))
        assert part, f"the end came after {len(data)} of {size} bytes"
        data += part
    return bytes(data)


def drain(connection):
    """All that still arrives, and how it ends: "end" or "reset"."""
    data = bytearray()
    try:
        while part := connection.recv(1 << 20):
            data += part
    except ConnectionResetError:
        return bytes(data), "reset"
    return bytes(data), "end"


def talk(one, other):
    """Insist that five bytes pass each way."""
    for sender, receiver in ((one, other), (other, one)):
        sender.sendall(b"ping\n")
        assert receive(receiver, 5) == b"ping\n"


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def client_hello(name):
    """The first record that OpenSSL sends to a server of this name."""
    sent = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent,
                                                              server_hostname=name)
    try:
        client.do_handshake()
    except ssl.SSLWantReadError:
        pass
    return sent.read()


def denials(result):
    return {(denial["kind"], denial["target"], denial["rule"]) for denial in result["denials"]}


def traffic(result):
    return {entry["target"]: entry for entry in result["traffic"]}


def gateways_below(pid):
    return [each for each in processes.descendants(pid)
            if processes.status(each).get("Name") == "sbx-gateway"]


class Inside:
    """The network of a new sandbox with these flags, or of the persistent one `within`."""

    def __init__(self, caller, *flags, within=None, **options):
        self._caller = caller
        name = uuid.uuid4().hex[:8]
        self._result = caller.home / f"{name}.json"
        program = ["sbx-ctl", "exec"] if within else ["sbx-run"]
        self.process = caller.start(*program, "--result", self._result, *flags,
                                    *([within] if within else []), "--",
                                    "/usr/bin/python3", "-Sc", _AGENT, name, **options)
        self.name_server = self.process.stdout.readline().strip()
        assert self.name_server, self.process.stderr.read()
        self._agent = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._agent.settimeout(PATIENCE)
        self._agent.connect(str(caller.workspace / name))
        caller.cleanup.callback(self._agent.close)

    def new_socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        self._agent.send(json.dumps([None, family, kind]).encode())
        [fd] = socket.recv_fds(self._agent, 1, 1)[1]
        os.set_inheritable(fd, False)
        made = self._caller.cleanup.enter_context(socket.socket(fileno=fd))
        made.settimeout(PATIENCE)
        if kind == socket.SOCK_STREAM:
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return made

    def resolve(self, name, family=socket.AF_INET):
        """What the sandbox's C library makes of a name, or None."""
        self._agent.send(json.dumps([name, family, socket.SOCK_STREAM]).encode())
        return json.loads(self._agent.recv(1024))

    def dial(self, address, port, kind=socket.SOCK_STREAM):
        connection = self.new_socket(_family(address), kind)
        connection.connect((address, port))
        return connection

    def connect(self, name, port, family=socket.AF_INET):
        address = self.resolve(name, family)
        assert address, f"{name} does not resolve"
        return self.dial(address, port)

    def pair(self, name, listener, family=socket.AF_INET):
        """Both ends of a new connection to a listener: the sandbox's, then the server's."""
        return self.connect(name, port_of(listener), family), accept(self._caller, listener)

    def is_refused(self, name, port, first=b""):
        """Whether a connection to a name or an address fails, rather than being answered."""
        address = self.resolve(name, _family(name))
        assert address, f"{name} does not resolve"
        try:
            with self.dial(address, port) as connection:
                connection.sendall(first)
                assert connection.recv(1), "a clean end, with nothing said"
        except ConnectionError:
            return True
        return False

    def listen(self, address, port):
        listener = self.new_socket(_family(address))
        listener.bind((address, port))
        listener.listen()
        return listener

    def gateways(self):
        return gateways_below(self.process.pid)

    def finish(self):
        """End the command, and return its Run with the result. Close its connections first."""
        self._agent.close()
        out, err = self.process.communicate(timeout=scaled(30))
        run = Run(self.process.args, self.process.returncode, out, err)
        run.result = json.loads(self._result.read_text())
        return run
