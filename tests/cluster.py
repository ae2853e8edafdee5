"""A scheduler and executors, as processes on loopback."""

import contextlib
import subprocess

from command import STOOK

PROGRAM = STOOK + "-cluster"


class Cluster(contextlib.ExitStack):
    """`options` make the functions of `command` run on it."""

    def __init__(self, folder, executors=2, arguments=(), env=None):
        super().__init__()
        self.folder, self.env = folder, env
        self.scheduler, line = self.start("scheduler", "--port=0")
        self.address = line.split()[-1]
        self.options = {"program": (PROGRAM, "query", "--scheduler", self.address), "env": env}
        self.executors = [self.add_executor(*arguments) for _ in range(executors)]

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = self.enter_context(subprocess.Popen([PROGRAM, *arguments], env=self.env, **pipes))
        self.callback(process.kill)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return process, line

    def add_executor(self, *arguments):
        place = (f"--scheduler={self.address}", f"--temp-dir={self.folder}")
        return self.start("executor", *place, "--threads=1", *arguments)[0]

    def begin(self, *arguments):
        """Starts a query, and does not wait for it."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        client = self.enter_context(subprocess.Popen([*self.options["program"], *arguments], **pipes))
        self.callback(client.kill)
        return client

    def jobs(self):
        """The folders of shuffle files."""
        return [path for path in self.folder.glob("*/*") if path.is_dir()]
