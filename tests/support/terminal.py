"""A terminal with someone at its keyboard."""

import fcntl
import os
import re
import select
import struct
import termios
import time

from .timing import scaled


class Terminal:
    def __init__(self, caller):
        self._caller = caller
        self._unread = ""
        self.master, self.slave = os.openpty()
        caller.cleanup.callback(os.close, self.slave)
        self._master_file = caller.cleanup.enter_context(open(self.master, "rb", buffering=0))
        os.fchown(self.slave, caller.uid, caller.gid)
        self.resize(24, 80)

    def start(self, *argv, **options):
        """Start a program as the leader of a session on this terminal."""
        streams = {"stdin": self.slave, "stdout": self.slave, "stderr": self.slave}
        return self._caller.start(*argv, **{**streams, **options},
                                  preexec=lambda: fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, pattern, timeout=10):
        """Read up to the next match of the pattern, and return the match."""
        deadline = time.monotonic() + scaled(timeout)
        while not (match := re.search(pattern, self._unread)):
            ready = select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]
            assert ready, f"no {pattern!r} in {self._unread[-2000:]!r}"
            self._unread += os.read(self.master, 65536).decode(errors="replace")
        self._unread = self._unread[match.end():]
        return match

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def hang_up(self):
        self._master_file.close()
