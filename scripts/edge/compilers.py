"""Mesa's and Intel's compilers, with what they have said before kept by a hash of the source."""

import json
import os
import re
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from packages import CACHE, INTEL, Failure, Root, built, digest, output_of

# The answers to clGetDeviceInfo and clGetPlatformInfo.
Answers = dict[int, bytes]
PLATFORM_NAME = 0x0902


class BuildFailure(Failure):
    """The compiler refused a program, or crashed on it."""


@dataclass(frozen=True)
class Compiled:
    """One kernel of a program."""

    work_group: int
    local_bytes: int
    listing: str


def remembered(key: str, find: Callable[[], Any]) -> Any:
    path = CACHE / "results" / f"{key}.json"
    if not path.exists():
        text = json.dumps(find())
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            file.write(text)
        os.replace(file.name, path)
    return json.loads(path.read_text())


class Compiler(ABC):
    title: str

    @abstractmethod
    def identity(self) -> str:
        """All that a result depends on, beside the program."""

    @abstractmethod
    def build(self, source: Path, options: str) -> dict[str, Compiled]:
        """The folder of `source` is the compiler's to write in."""

    def answers(self) -> Answers:
        return {PLATFORM_NAME: b"capture\0"}

    def close(self) -> None:
        return

    def compile(self, source: str, options: str) -> dict[str, Compiled]:
        def build() -> dict[str, Any]:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "program.cl")
                path.write_text(source)
                return {name: asdict(kernel) for name, kernel in self.build(path, options).items()}

        kernels = remembered(digest(self.identity(), options, source), build)
        return {name: Compiled(**kernel) for name, kernel in kernels.items()}


class Mesa(Compiler):
    """rusticl over drm-shim, which stands in for the kernel's driver. It starts when it is first needed."""

    def __init__(self, root: Root, driver: str, **settings: str) -> None:
        self.root, self.driver, self.settings = root, driver, settings
        self.title = f"Mesa {root.version()}"
        self.process: subprocess.Popen[str] | None = None
        self.greeting = ""

    def identity(self) -> str:
        return f"{self.title} {self.settings}"

    def start(self) -> subprocess.Popen[str]:
        if not self.process:
            compiler = "aarch64-linux-gnu-gcc" if self.root.architecture == "arm64" else "gcc"
            library = self.root.libraries / "libOpenCL.so.1"
            program = built("compiler.c", library, "-Wl,--allow-shlib-undefined", compiler=compiler)
            environment = self.settings | {
                "PATH": os.environ["PATH"],
                "OCL_ICD_VENDORS": "libRusticlOpenCL.so.1",
                "RUSTICL_ENABLE": self.driver,
                "MESA_SHADER_CACHE_DISABLE": "true",
            }
            self.process = subprocess.Popen(
                [*self.root.launcher(f"lib{self.driver}_noop_drm_shim.so"), program],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
            self.greeting = self.reply(Failure)
        return self.process

    def reply(self, failure: type[Failure]) -> str:
        assert self.process and self.process.stdout
        lines: list[str] = []
        for line in self.process.stdout:
            if line == "@done\n":
                return "".join(lines)
            lines.append(line.removeprefix("MESA: info: "))
        self.close()
        raise failure(f"{self.title}'s {self.driver} ended unexpectedly:\n{''.join(lines[-8:])}")

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def answers(self) -> Answers:
        def ask() -> list[tuple[str, str]]:
            self.start()
            return re.findall(r"^@answer (\d+) (\w*)$", self.greeting, re.MULTILINE)

        given = remembered(digest(self.identity()), ask)
        return {PLATFORM_NAME: b"rusticl\0"} | {
            int(question): bytes.fromhex(text) for question, text in given
        }

    def build(self, source: Path, options: str) -> dict[str, Compiled]:
        print(source, options, sep="\n", file=self.start().stdin, flush=True)
        log = self.reply(BuildFailure)
        if "\nOpenCL error" in log:
            raise BuildFailure("\n".join(re.findall(r".*error.*", log)))
        # rusticl compiles a kernel twice. The second is for launches without offsets, as ours are.
        shaders = re.split(
            r"^(?=shader: MESA_SHADER_)", re.sub(r"(?m)^@kernel .*", "", log), flags=re.MULTILINE
        )
        listings = {found[1]: text for text in shaders if (found := re.search(r"impl __wrapped_(\w+)", text))}
        limits = re.findall(r"^@kernel (\w+) (\d+) (\d+)$", log, re.MULTILINE)
        if any(name not in listings for name, _, _ in limits):
            raise Failure(f"the compiler's listing has changed: {self.title} does not name each kernel in it")
        return {name: Compiled(int(group), int(local), listings[name]) for name, group, local in limits}


class Intel(Compiler):
    """ocloc, the offline form of the compiler in Intel's own driver."""

    def __init__(self, device: str, work_group: int) -> None:
        self.device, self.work_group = device, work_group
        self.title = f"ocloc {INTEL.version()}"

    def identity(self) -> str:
        return f"{self.title} {self.device}"

    def build(self, source: Path, options: str) -> dict[str, Compiled]:
        folder = source.parent
        environment = {
            "LD_LIBRARY_PATH": f"{INTEL.libraries}:{INTEL.libraries.parent}",
            "IGC_ShaderDumpEnable": "1",
            "IGC_DumpToCustomDir": str(folder),
        }
        arguments = [
            "-device",
            self.device,
            "-options",
            options,
            "--format",
            "zebin",
            "-out_dir",
            str(folder),
        ]
        try:
            output_of(
                INTEL.path / "usr/bin/ocloc", "compile", "-file", source, *arguments, environment=environment
            )
        except Failure as failure:
            raise BuildFailure(failure) from None
        # The binary describes its kernels in YAML. The compiler may have tried several widths for each.
        (binary,) = folder.glob("*.bin")
        descriptions = (
            binary.read_text(errors="replace").partition("kernels_misc_info")[0].split("\n  - name:")[1:]
        )
        kernels = {}
        for text in descriptions:
            name, lanes = text.split()[0], re.findall(r"simd_size: +(\d+)", text)
            dumps = [path.read_text() for path in sorted(folder.glob(f"*simd{''.join(lanes)}_*.asm"))]
            codes = [code for code in dumps if code.startswith(f"//.kernel {name}\n")]
            if not codes:
                raise Failure(f"the compiler's listing has changed: {self.title} left none of {name}")
            local_bytes = sum(map(int, re.findall(r"slm_size: +(\d+)", text)))
            kernels[name] = Compiled(self.work_group, local_bytes, f"{codes[-1]}\n@description{text}")
        return kernels
