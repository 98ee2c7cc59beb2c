"""The table that benchmarks print."""

import dataclasses
import os
import re
from pathlib import Path

_LINE = "{:<44} {:>14} {:>14}  {:<11} {:>6} {:>8}  {}"


@dataclasses.dataclass
class Row:
    """One figure of ours. The target bounds ours/peer, or the figure itself if it has no peer."""

    what: str
    unit: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        if self.peer == 0:
            return _LINE.format(self.what, self._figure(self.ours), "failed", self.peer_name, "",
                                "", "").rstrip()
        value = self.ours if self.peer is None else self.ours / self.peer
        target, verdict = "", ""
        if self.at_most is not None:
            target, verdict = f"<= {self.at_most:g}", "met" if value <= self.at_most else "MISSED"
        if self.at_least is not None:
            target, verdict = f">= {self.at_least:g}", "met" if value >= self.at_least else "MISSED"
        ratio = "" if self.peer is None else f"{value:.2f}"
        return _LINE.format(self.what, self._figure(self.ours), self._figure(self.peer),
                            self.peer_name, ratio, target, verdict).rstrip()

    def _figure(self, value):
        if value is None:
            return ""
        decimals = 0 if value >= 100 or isinstance(value, int) else 2
        return f"{value:,.{decimals}f} {self.unit}"


def heading(suite):
    return "\n" + _LINE.format(suite.upper(), "ours", "peer", "", "ratio", "target", "").rstrip()


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} cores, "
            f"Linux {os.uname().release}, load {os.getloadavg()[0]:.1f}; medians")
