"""Installs Python packages, in the installer's own sandbox.

    install.py                  prints the settings that `pip install` would follow, as JSON
    install.py FOLDER SPEC...   installs, with such settings on standard input

The folder becomes a virtual environment, so that pip may write there whatever the system's Python
says, and sees what earlier installs brought. Commands find its packages through the link `site`.

pip passes its settings on to build scripts. So it is given no password, and reaches an index that
has one through this process, whose memory they cannot read.
"""

import ast
import base64
import ctypes
import glob
import http.client
import http.server
import importlib.util
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
import venv
from urllib.parse import unquote, urlsplit

PR_SET_DUMPABLE = 4


def print_settings() -> None:
    listed = "" if not importlib.util.find_spec("pip") else subprocess.check_output(
        [sys.executable, "-m", "pip", "config", "list"], text=True)
    entries = [line.split("=", 1) for line in listed.splitlines()]
    print(json.dumps({name[len(section):]: ast.literal_eval(value)
                      for section in ("global.", "install.", ":env:.")
                      for name, value in entries
                      if name.startswith(section) and ast.literal_eval(value)}))


def serve_index(url: str, settings: "dict[str, str]") -> str:
    """Returns a URL on loopback that leads to the same place, and needs no password."""
    parts = urlsplit(url)
    userinfo, _, host = parts.netloc.rpartition("@")
    login = base64.b64encode(unquote(userinfo if ":" in userinfo else userinfo + ":").encode())
    trust = ssl.create_default_context(
        cafile=settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE"))
    if {host, parts.hostname} & set(settings.get("trusted-host", "").split()):
        trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE

    class Relay(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            index = (http.client.HTTPSConnection(host, context=trust) if parts.scheme == "https"
                     else http.client.HTTPConnection(host))
            index.request("GET", self.path, headers={"Authorization": f"Basic {login.decode()}",
                                                     "Accept": self.headers.get("Accept", "*/*")})
            with index.getresponse() as answer:
                self.send_response(answer.status)
                for name in ("Content-Type", "Location"):
                    if name in answer.headers:
                        self.send_header(name, answer.headers[name].replace(theirs, ours))
                self.end_headers()
                if answer.headers.get_content_type().endswith(("html", "json")):
                    self.wfile.write(answer.read().replace(theirs.encode(), ours.encode()))
                else:
                    shutil.copyfileobj(answer, self.wfile)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    theirs, ours = f"{parts.scheme}://{host}/", f"http://127.0.0.1:{server.server_port}/"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return ours + parts.path.lstrip("/")


def read_environment() -> "dict[str, str]":
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("cannot keep the index's password from build scripts")
    settings = json.load(sys.stdin)
    settings.pop("own", None)
    plain_hosts = []
    for name in {"index-url", "extra-index-url", "find-links"} & set(settings):
        urls = [serve_index(url, settings) if "@" in urlsplit(url).netloc else url
                for url in settings[name].split()]
        plain_hosts += [urlsplit(url).netloc for url in urls if url.startswith("http://")]
        settings[name] = " ".join(urls)
    settings["trusted-host"] = " ".join([settings.get("trusted-host", ""), *plain_hosts]).strip()
    return {**{name: value for name, value in os.environ.items() if not name.startswith("PIP_")},
            **{"PIP_" + name.upper().replace("-", "_"): value for name, value in settings.items()},
            "PIP_CONFIG_FILE": os.devnull}


def install(folder: str, *specs: str) -> None:
    environment = read_environment()
    pip = importlib.util.find_spec("pip")
    if not pip or not pip.origin:
        sys.exit(f"{sys.executable} has no pip; install it on the host")
    python, link = f"{folder}/bin/python", f"{folder}/site"
    if not os.path.lexists(link):
        venv.create(folder, symlinks=True)
        os.symlink(glob.glob(f"{folder}/lib/*/site-packages")[0], link)
    # pip puts its parent directory on sys.path, and counts all that it finds there as installed.
    # -I keeps PYTHONPATH out too.
    alone = f"{tempfile.mkdtemp()}/pip"
    os.symlink(os.path.dirname(pip.origin), alone)
    status = subprocess.call(
        [python, "-I", alone, "install", "--prefix", folder, "--no-input", "--no-cache-dir",
         "--disable-pip-version-check", "--no-warn-script-location", "--", *specs],
        env=environment, stdin=subprocess.DEVNULL)
    sys.exit(status if status >= 0 else 128 - status)


if sys.argv[1:]:
    install(*sys.argv[1:])
else:
    print_settings()
