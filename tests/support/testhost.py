"""A second machine with real servers, in a network namespace at the far end of a veth pair.

Port 53        dnsmasq: the names in NAMES, no upstream, every query logged
Ports 80, 8080 nginx: /small is "hello"; other paths come from the folder `www`
Port 443       the same over TLS, with the certificate `ca_pem`
Port 7000      says "greeting", then answers with the number of bytes that it was sent
Port 7100      not on the test host but on the caller's loopback: says "host"
"""

import os
import signal
import socket
import subprocess

from . import linux, machine
from .timing import wait_until

ADDRESS = machine.NAME_SERVER
ADDRESS6 = "2001:db8::2"
RANGE = "198.51.100.0/24"
RANGE6 = "2001:db8::/64"
CALLER_ADDRESS = "198.51.100.1"
CALLER_ADDRESS6 = "2001:db8::1"
LOOPBACK_PORT = 7100

NAMES = {
    "allowed.test": [ADDRESS],
    "a.wild.test": [ADDRESS],
    "notwild.test": [ADDRESS],
    "denied.test": [ADDRESS],
    "six.test": [ADDRESS6],
    "dual.test": [ADDRESS, ADDRESS6],
    "inward.test": ["127.0.0.1"],
}

_NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    log_format short '$host $server_port $uri';
    access_log access.log short;
    server {
        listen [::]:80 ipv6only=off;
        listen [::]:8080 ipv6only=off;
        listen [::]:443 ipv6only=off ssl;
        ssl_certificate ca.pem;
        ssl_certificate_key key.pem;
        root www;
        location ~ [.]whl$ { expires max; }
    }
    server {
        listen unix:barrier;
        access_log off;
        return 204;
    }
}
"""


def _listening(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


class TestHost:
    __test__ = False

    def __init__(self, folder):
        self.folder = folder
        self.www = folder / "www"
        self.ca_pem = folder / "ca.pem"
        self.servers = []
        self.www.mkdir(parents=True)
        self._make_network()
        self._start_dns()
        self._start_web()
        self.start("socat", "-t", "60", "TCP6-LISTEN:7000,fork,reuseaddr,ipv6only=0",
                   "SYSTEM:echo greeting; wc -c")
        self._spawn(["socat", f"TCP4-LISTEN:{LOOPBACK_PORT},fork,reuseaddr,bind=127.0.0.1",
                     "SYSTEM:echo host"], lambda: None)
        for port in (53, 80, 7000):
            self.wait_for_port(port)
        wait_until((folder / "barrier").exists, "the web server's socket")
        wait_until(lambda: _listening("127.0.0.1", LOOPBACK_PORT), "the loopback listener")

    def enter(self):
        """Move the calling thread to the test host; meant for preexec_fn."""
        linux.setns(self._namespace)

    def run(self, *argv):
        """Run a command on the test host; it must succeed."""
        subprocess.run(argv, check=True, cwd=self.folder, preexec_fn=self.enter,
                       env={"PATH": machine.SYSTEM_PATH})

    def start(self, *argv):
        """Start a server on the test host. It runs until the suite ends."""
        return self._spawn(argv, self.enter)

    def wait_for_port(self, port):
        wait_until(lambda: _listening(ADDRESS, port), f"port {port} of the test host")

    def add_name(self, name, *addresses):
        """Make a new name under .test resolve."""
        with open(self.folder / "names", "a") as names:
            names.writelines(f"{address} {name}\n" for address in addresses)
        self._dns.send_signal(signal.SIGHUP)
        wait_until(lambda: subprocess.run(["getent", "hosts", name], capture_output=True).stdout,
                   f"{name} to resolve")

    def requests(self):
        """What the web server was asked for during this test, as "HOST PORT PATH"."""
        self._await_log()
        return (self.folder / "access.log").read_text().splitlines()

    def queries(self):
        """The names that the DNS server was asked for during this test."""
        lines = (self.folder / "dns.log").read_text(errors="replace").splitlines()
        return [line.partition(" query[")[2].split()[1] for line in lines if " query[" in line]

    def clear_logs(self):
        self._await_log()
        for name in ("access.log", "dns.log"):
            os.truncate(self.folder / name, 0)

    def close(self):
        for server in self.servers:
            server.kill()
            server.wait()
        os.close(self._namespace)

    def _await_log(self):
        """nginx logs after it answers. It has one thread, so by its next answer it has logged."""
        with socket.socket(socket.AF_UNIX) as barrier:
            barrier.connect(str(self.folder / "barrier"))
            barrier.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert barrier.recv(4096)

    def _spawn(self, argv, enter):
        def prepare():
            enter()
            linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)

        with open(self.folder / "servers.log", "a") as log:
            server = subprocess.Popen(argv, cwd=self.folder, env={"PATH": machine.SYSTEM_PATH},
                                      stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                      preexec_fn=prepare)
        self.servers.append(server)
        return server

    def _make_network(self):
        with open("/proc/thread-self/ns/net") as ours:
            linux.unshare(linux.CLONE_NEWNET)
            self._namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            linux.setns(ours.fileno())
        machine.ip("link", "add", "near", "type", "veth", "peer", "name", "far",
                   "netns", f"/proc/{os.getpid()}/fd/{self._namespace}")
        self.run("ip", "link", "set", "lo", "up")
        ends = [(machine.ip, "near", CALLER_ADDRESS, CALLER_ADDRESS6),
                (lambda *args: self.run("ip", *args), "far", ADDRESS, ADDRESS6)]
        for ip, link, address, address6 in ends:
            ip("address", "add", f"{address}/24", "dev", link)
            ip("address", "add", f"{address6}/64", "dev", link, "nodad")
            ip("link", "set", link, "addrgenmode", "none", "up")

    def _start_dns(self):
        (self.folder / "names").write_text("".join(
            f"{address} {name}\n" for name, addresses in NAMES.items() for address in addresses))
        (self.folder / "dns.log").touch()
        self._dns = self.start(
            "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
            "--local=/#/", f"--addn-hosts={self.folder}/names", "--log-queries",
            f"--log-facility={self.folder}/dns.log", "--mx-host=allowed.test,mail.test,5",
            "--srv-host=_db._tcp.allowed.test,a.wild.test,7000", "--txt-record=denied.test,no",
            "--txt-record=allowed.test,hello",
            "--txt-record=a.wild.test," + ",".join(["x" * 200] * 4))

    def _start_web(self):
        (self.www / "small").write_text("hello\n")
        (self.folder / "nginx.conf").write_text(_NGINX_CONF)
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-keyout", "key.pem", "-out", "ca.pem", "-subj", "/CN=test host",
             "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)],
            cwd=self.folder, check=True, capture_output=True)
        self.start("nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr")
