"""A real Ray cluster on loopback: a head that offers no core, and nodes that offer one each."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests import namespace
from tests.needs import mounted, need
from tests.programs import BIN, eventually, free_port


class Cluster:
    def __init__(self, folder, hidden):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.environment = {"RAY_AUTH_TOKEN": "a test's token", "RAY_TMPDIR": str(folder)}
        self._hiding = mounted(f"mount -t tmpfs none {hidden}")
        self._started, self.nodes = [], []

    def start_head(self):
        port = self.address.partition(":")[2]
        self._start([], "--head", f"--port={port}", "--num-cpus=0")

    def top_up(self, count=2):
        options = f"--address={self.address}", "--num-cpus=1"
        while len(self.nodes) < count:  # Started together, they would race for socket names.
            self.nodes.append(self._start(self._hiding, *options))

    def processes(self, title):
        """The tasks and actors whose name holds the title, each with its node."""
        found = {}
        for node in self.nodes:
            for process in psutil.Process(node.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if title in " ".join(process.cmdline()):
                        found[process] = node
        return found

    def running(self, title):
        """The nodes on which such a task or actor runs."""
        return list(dict.fromkeys(self.processes(title).values()))

    def kill(self, node):
        self.nodes.remove(node)
        _kill(node)

    def freeze(self, node):
        """As when a machine loses power: its connections stay open, and nothing answers."""
        self.nodes.remove(node)
        _signal(node, signal.SIGSTOP)

    def close(self):
        for process in self._started:
            _kill(process)

    def _start(self, prefix, *options):
        usual = "--block", "--disable-usage-stats", "--include-log-monitor=false"
        usual += ("--object-store-memory=200000000",)
        with (path := self.folder / f"{len(self._started)}.log").open("w") as log:
            process = subprocess.Popen(
                [*prefix, BIN / "ray", "start", *usual, *options],
                env=os.environ | self.environment | {"PYTHONUNBUFFERED": "1"},
                stdout=log,
                stderr=log,
            )
        self._started.append(process)
        eventually(lambda: process.poll() or "runtime started" in path.read_text(), 120)
        assert process.poll() is None, path.read_text()
        return process


def _signal(process, number):
    for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
        with suppress(psutil.Error):
            member.send_signal(number)


def _kill(process):
    if process.poll() is None:
        _signal(process, signal.SIGKILL)
        process.wait()


@contextmanager
def cluster_without(hidden):
    """Its nodes see an empty folder at `hidden`, as another machine would."""
    need(namespace.isolated(), "Ray reaches outward, so it runs only in a network namespace")
    with tempfile.TemporaryDirectory() as folder:  # Short, since it holds sockets.
        cluster = Cluster(Path(folder), hidden)
        try:
            cluster.start_head()
            yield cluster
        finally:
            cluster.close()
