"""Builds and runs the Dockerfile's stages with bubblewrap, so that testing them needs no Docker engine.

The instructions, user, environment and read-only root are the Dockerfile's. This machine's /usr and Python stand in
for the base image. A container has no network but its own loopback.
"""

import copy
import json
import os
import re
import shlex
import signal
import string
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import require_program

_PYTHON = Path(sys.base_prefix)
_BASE_IMAGE = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/sys", "/run/systemd/resolve", _PYTHON]
_DEVICES = ["/dev/null", "/dev/zero", "/dev/urandom"]
# How this machine reaches a package index.
_INDEX_VARIABLES = re.compile(r"PIP_.*|SSL_CERT_.*|REQUESTS_CA_BUNDLE|(https?|no)_proxy", re.IGNORECASE)
_TRACED_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^}"]*"([^"]+)"')


def read_stages(dockerfile):
    """Each stage's name, with its parent and its (instruction, argument) pairs."""
    text = re.sub(r"(?m)^\s*#.*\n", "", dockerfile.read_text()).replace("\\\n", "")
    stages = {}
    for instruction, argument in (line.split(maxsplit=1) for line in text.splitlines() if line.strip()):
        if instruction == "FROM":
            parent, _, name = argument.split()
            steps = []
            stages[name] = parent, steps
        else:
            steps.append((instruction, argument))
    return stages


def link_tree(source, target):
    """Hard links make a layer in a second. pip replaces files and never edits them, so layers stay apart."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", "--link", "--no-target-directory", source, target], check=True)


@dataclass
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": f"{_PYTHON}/bin:/usr/bin:/bin", "LANG": "C.UTF-8"})
    workdir: str = "/"
    user: str = "0:0"
    ports: list = field(default_factory=list)
    entrypoint: list = field(default_factory=list)
    cmd: list = field(default_factory=list)
    healthcheck: list = field(default_factory=list)

    def fork(self, root):
        link_tree(self.root, root)
        child = copy.deepcopy(self)
        child.root = root
        return child

    def path(self, inside):
        return self.root / (Path(self.workdir) / inside).relative_to("/")

    def change(self, script, *mounts):
        """What RUN does. `mounts` are folders of this machine, seen read-only at the same paths."""
        index = {name: value for name, value in os.environ.items() if _INDEX_VARIABLES.fullmatch(name)}
        command = [*self._sandbox(mounts), "--chdir", self.workdir, "sh", "-c", script]
        result = subprocess.run(command, env=index | self.env, capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"{script}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    @contextmanager
    def start(self, folder, *command, **variables):
        """`docker run --read-only --tmpfs /tmp --network none`, with `folder` as /data. `command` becomes process 1."""
        trace, log, info = (folder / f".{name}" for name in ("trace", "log", "info"))
        tracer = [
            require_program("strace"),
            "-f",
            "--seccomp-bpf",
            "-e",
            "connect,sendto,sendmsg,sendmmsg",
            "-o",
            trace,
        ]
        with log.open("w") as output, info.open("w") as report:
            sandbox = [*self._sandbox([]), "--bind", folder, "/data", "--chdir", "/data", "--remount-ro", "/"]
            sandbox += ["--unshare-net", "--as-pid-1", "--info-fd", str(report.fileno())]
            process = subprocess.Popen(
                [*tracer, *sandbox, *(command or [*self.entrypoint, *self.cmd])],
                env=self.env | variables,
                stdout=output,
                stderr=output,
                pass_fds=[report.fileno()],
            )
        container = Container(process, self.env | variables, trace, log, info)
        try:
            yield container
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.kill(container.pid, signal.SIGKILL)
                process.wait()

    def run(self, folder, *command):
        with self.start(folder, *command) as container:
            container.process.wait()
            return container

    def _sandbox(self, mounts):
        uid, gid = self.user.split(":")
        command = [require_program("bwrap"), "--unshare-user", "--uid", uid, "--gid", gid, "--unshare-pid"]
        command += ["--die-with-parent", "--bind", self.root, "/", "--proc", "/proc"]
        command += ["--tmpfs", "/tmp", "--tmpfs", "/dev/shm"]
        for option, paths in [("--ro-bind-try", [*_BASE_IMAGE, *mounts]), ("--dev-bind", _DEVICES)]:
            command += [part for path in paths for part in (option, path, path)]
        return command


@dataclass
class Container:
    process: subprocess.Popen
    env: dict
    trace: Path
    log: Path
    info: Path

    @property
    def pid(self):
        return json.loads(self.info.read_text())["child-pid"]

    @property
    def output(self):
        return self.log.read_text()

    def execute(self, *command):
        """`docker exec`."""
        return self._enter(["--mount", "--pid", "--root", "--wd"], command, env=self.env)

    def reach(self, *command, **options):
        """Run a client from this machine on the container's loopback."""
        return self._enter([], command, env={}, **options)

    def stop(self):
        """`docker stop`. Gives the exit code."""
        os.kill(self.pid, signal.SIGTERM)
        return self.process.wait()

    def addresses_called(self):
        """The host and port of each connection or datagram that a process of the container tried."""
        return {(host, int(port)) for port, host in _TRACED_ADDRESS.findall(self.trace.read_text())}

    def _enter(self, namespaces, command, **options):
        enter = [require_program("nsenter"), f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]
        return subprocess.run([*enter, *namespaces, *command], capture_output=True, text=True, check=False, **options)


class Builder:
    def __init__(self, context, folder):
        self._context = context
        self._folder = folder
        self._stages = read_stages(context / "Dockerfile")
        self._images = {}

    def build(self, name):
        if name not in self._images:
            parent, steps = self._stages[name]
            root = self._folder / name
            image = self.build(parent).fork(root) if parent in self._stages else Image(root)
            root.mkdir(exist_ok=True)
            for instruction, argument in steps:
                self._apply(image, instruction, argument)
            self._images[name] = image
        return self._images[name]

    def _apply(self, image, instruction, argument):
        match instruction, shlex.split(argument):
            case "RUN", _:
                image.change(argument)
            case "COPY", [option, source, target] if option.startswith("--from="):
                link_tree(self.build(option.removeprefix("--from=")).path(source), image.path(target))
            case "COPY", [*sources, target]:
                for source in sources:
                    link_tree(self._context / source, image.path(target + source if target.endswith("/") else target))
            case "ENV", pairs:
                for name, value in (pair.split("=", 1) for pair in pairs):
                    image.env[name] = string.Template(value).substitute(image.env)
            case "WORKDIR", [folder]:
                image.path(folder).mkdir(parents=True, exist_ok=True)
                image.workdir = folder
            case "USER", [user]:
                image.user = user
            case "EXPOSE", ports:
                image.ports += map(int, ports)
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK", _:
                setattr(image, instruction.lower(), json.loads(argument[argument.index("[") :]))
            case _:
                raise NotImplementedError(f"{instruction} {argument}")
