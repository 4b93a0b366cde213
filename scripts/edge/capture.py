"""Runs a program on the driver of capture.c, as if on a GPU, and compiles the kernels that it makes."""

import os
import re
import socket
import struct
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from assembly import Figures
from compilers import BuildFailure, Compiled, Compiler
from gpus import Gpu, wide
from packages import Failure, built, digest

KERNEL_FILES = Path(__file__).resolve().parents[2] / "opencl/kernels"
INVALID_VALUE = -30
DEVICE_WORK_GROUP, KERNEL_WORK_GROUP, KERNEL_LOCAL_BYTES = 0x1004, 0x11B0, 0x11B2


@dataclass
class Kernel:
    source: str
    options: str
    entry: str
    compiled: Compiled | None = None
    figures: Figures | None = None
    failure: str = ""
    # The work-items and the work-group's size of each.
    launches: list[tuple[int, int]] = field(default_factory=list)

    @property
    def program(self) -> str:
        return digest(self.source, self.options)[:8]

    @property
    def name(self) -> str:
        """The file that does the work, then the entry point. Programs end with their own files."""
        own = self.source.rpartition("} Args;")[2]
        places = {own.find(path.read_text().partition("\n")[0]): path for path in KERNEL_FILES.rglob("*.cl")}
        files = [places[at] for at in sorted(places) if at >= 0 and places[at].stem != "walk"]
        return f"{files[-1].stem}:{self.entry}" if files else self.entry

    def compile(self, gpu: Gpu, compiler: Compiler) -> None:
        try:
            self.compiled = compiler.compile(self.source, self.options)[self.entry]
            self.figures = gpu.read(self.compiled.listing)
        except BuildFailure as failure:
            self.failure = str(failure)


class Capture:
    """One run. The kernels whose names do not match `wanted` are taken to fit the device."""

    def __init__(self, gpu: Gpu, compiler: Compiler, wanted: str) -> None:
        self.gpu, self.compiler, self.wanted = gpu, compiler, wanted
        self.answers = compiler.answers() | gpu.answers
        self.sources: dict[str, str] = defaultdict(str)
        self.options: dict[str, str] = {}
        self.kernels: dict[tuple[str, str], Kernel] = {}

    def kernel(self, program: str, entry: str) -> Kernel:
        if (program, entry) not in self.kernels:
            kernel = self.kernels[program, entry] = Kernel(
                self.sources[program], self.options[program], entry
            )
            if re.search(self.wanted, kernel.name):
                kernel.compile(self.gpu, self.compiler)
        return self.kernels[program, entry]

    def limits(self, kernel: Kernel) -> dict[int, bytes]:
        if not kernel.compiled:
            return {KERNEL_WORK_GROUP: self.answers[DEVICE_WORK_GROUP], KERNEL_LOCAL_BYTES: wide(0)}
        return {
            KERNEL_WORK_GROUP: wide(kernel.compiled.work_group),
            KERNEL_LOCAL_BYTES: wide(kernel.compiled.local_bytes),
        }

    def serve(self, line_to_driver: socket.socket) -> None:
        def reply(value: bytes | None) -> None:
            head = struct.pack("ii", INVALID_VALUE if value is None else 0, len(value or b""))
            line_to_driver.sendall(head + (value or b""))

        with line_to_driver.makefile("rb") as requests:
            for line in requests:
                match line.decode().split():
                    case ["device", question]:
                        reply(self.answers.get(int(question)))
                    case ["source", program, size]:
                        self.sources[program] += requests.read(int(size)).decode()
                    case ["options", program, *options]:
                        self.options[program] = " ".join(options)
                    case ["kernel", program, entry, question]:
                        reply(self.limits(self.kernel(program, entry)).get(int(question)))
                    case ["launch", program, entry, items, group]:
                        self.kernel(program, entry).launches.append((int(items), int(group)))

    def run(self, command: list[str]) -> list[Kernel]:
        """The wanted kernels that it launched. Its results are void."""
        driver = built("capture.c", "-shared", "-fPIC")
        ours, theirs = socket.socketpair()
        settings = {"OPENCL_DYLIB_PATH": str(driver), "TENSOR_DEVICE": "0", "TENSOR_CACHE_DIR": ""}
        environment = os.environ | settings | {"EDGE_SOCKET": str(theirs.fileno())}
        with tempfile.TemporaryFile("w+", errors="replace") as log, ours:
            with theirs:
                try:
                    process = subprocess.Popen(
                        command,
                        env=environment,
                        pass_fds=[theirs.fileno()],
                        stdout=subprocess.DEVNULL,
                        stderr=log,
                    )
                except OSError as error:
                    raise Failure(f"{command[0]}: {error.strerror}") from None
            self.serve(ours)
            if process.wait():
                log.seek(0)
                raise Failure(f"`{' '.join(command)}` failed on {self.gpu.title}:\n{log.read()[-1000:]}")
        return [k for k in self.kernels.values() if k.failure or (k.figures and k.launches)]
