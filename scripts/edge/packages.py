"""Debian packages, unpacked into the cache. They come from the system's mirror; nothing is installed."""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DEFAULT_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "libtensor-dev"
CACHE = Path(os.environ.get("LIBTENSOR_CACHE") or DEFAULT_CACHE) / "edge"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# A cross compiler finds the OpenCL headers, which suit any processor, among the system's.
C_FLAGS = ["-std=c11", "-O1", "-Wall", "-Wextra", "-Werror", "-pedantic", "-idirafter", "/usr/include"]


class Failure(Exception):
    """Ends the program with its message."""


def output_of(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command, env=os.environ | (environment or {}), capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        raise Failure(f"{command[0]} is not installed") from None
    if done.returncode:
        raise Failure(f"`{' '.join(map(str, command))}` failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


@contextmanager
def locked(name: str) -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def built(source: str, *flags: str | Path, compiler: str = "gcc") -> Path:
    """A C file of this folder, compiled once."""
    path = Path(__file__).with_name(source)
    result = CACHE / "tools" / f"{path.stem}-{digest(path.read_text(), compiler, *map(str, flags))}"
    with locked("tools"):
        if not result.exists():
            result.parent.mkdir(exist_ok=True)
            output_of(compiler, *C_FLAGS, path, "-o", result, *flags)
    return result


def mirror() -> str:
    if chosen := os.environ.get("DEBIAN_MIRROR"):
        return chosen
    sources = output_of("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
    if found := [uri for uri in sources if uri.rstrip("/").endswith("/debian")]:
        return found[0]
    raise Failure("apt's sources name no Debian mirror; set DEBIAN_MIRROR to one")


@dataclass(frozen=True)
class Root:
    """Some packages, as a tree of files."""

    name: str
    suite: str
    architecture: str
    packages: tuple[str, ...]
    has_dependencies: bool = True
    # Its files replace those of these packages.
    overlay: "Root | None" = None

    @property
    def path(self) -> Path:
        return CACHE / self.name

    @property
    def libraries(self) -> Path:
        processor = {"amd64": "x86_64", "arm64": "aarch64"}[self.architecture]
        return self.path / f"usr/lib/{processor}-linux-gnu"

    def version(self) -> str:
        """That of the first package. Unpacks them all, unless that was done before."""
        stamp = self.path / "version"
        with locked(self.name):
            if not stamp.exists():
                stamp.write_text(self.unpack())
        return stamp.read_text()

    def unpack(self) -> str:
        if platform.machine() != "x86_64":
            raise Failure("the edge GPUs' compilers are set up only for an x86-64 host")
        print(f"Unpacking {self.packages[0]} of Debian {self.suite} into {self.path}", file=sys.stderr)
        shutil.rmtree(self.path, ignore_errors=True)
        state = self.path / "apt"
        apt = {"APT_CONFIG": str(self.configure_apt(state))}
        output_of("apt-get", "update", "--error-on=any", environment=apt)
        archives = state / "archives"
        fetch = ["install", "--download-only", "--yes"] if self.has_dependencies else ["download"]
        output_of("env", "--chdir", archives, "apt-get", *fetch, *self.packages, environment=apt)
        for archive in archives.glob("*.deb"):
            output_of("dpkg-deb", "--extract", archive, self.path)
        version = output_of("dpkg-deb", "--field", next(archives.glob(f"{self.packages[0]}_*")), "Version")
        shutil.rmtree(state)
        if self.overlay:
            self.overlay.version()
            output_of("cp", "--archive", "--remove-destination", self.overlay.path / "usr", self.path)
        if not (self.path / "lib").exists():
            (self.path / "lib").symlink_to("usr/lib")
        return version.strip()

    def configure_apt(self, state: Path) -> Path:
        """Makes `state` an apt with nothing installed, which shares only the system's way to the mirror."""
        if not KEYRING.exists():
            raise Failure(f"{KEYRING} is missing; install debian-archive-keyring")
        for folder in ("lists/partial", "archives/partial", "none"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {self.suite} main\n")
        settings = {
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Log": state,
            "Dir::Etc::sourcelist": state / "sources.list",
            "Dir::Etc::sourceparts": state / "none",
            "Dir::Etc::parts": state / "none",
            "Dir::Etc::preferencesparts": state / "none",
            "APT::Architecture": self.architecture,
            "APT::Architectures::": self.architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",  # Root's cache is closed to apt's own user.
            "Acquire::Languages": "none",
        }
        inherited = re.findall(
            r"^Acquire::(?:Check-|https?::).*\n", output_of("apt-config", "dump"), re.MULTILINE
        )
        lines = [f'{name} "{value}";\n' for name, value in settings.items()]
        (state / "apt.conf").write_text("".join(inherited + lines))
        return state / "apt.conf"

    def launcher(self, *preloaded: str) -> list[str]:
        """What to put before a program, so that it has these libraries and finds this tree's rusticl."""
        self.version()
        libraries = [str(self.libraries / name) for name in preloaded]
        if self.architecture == "arm64":
            # QEMU looks for every file in the tree first. Its default processor is far slower.
            preload = f"LD_PRELOAD={':'.join(libraries)}"
            return ["qemu-aarch64", "-cpu", "cortex-a72", "-L", str(self.path), "-E", preload]
        libraries.insert(0, str(built("relocate.c", "-shared", "-fPIC", f'-DROOT="{self.path}"')))
        loader = str(self.libraries / "ld-linux-x86-64.so.2")
        return [loader, "--library-path", str(self.libraries), "--preload", ":".join(libraries)]


MESA_PACKAGES = ("mesa-opencl-icd", "mesa-drm-shim")
# With libclc 22, Mesa cannot link `sin` or `cos`. The package is the same for every processor.
LIBCLC = Root("libclc", "bookworm", "amd64", ("libclc-15",), has_dependencies=False)
MESA = Root("mesa-amd64", "sid", "amd64", MESA_PACKAGES, overlay=LIBCLC)
# Debian builds the shim for Mali only for Arm.
MESA_FOR_ARM = Root("mesa-arm64", "sid", "arm64", MESA_PACKAGES, overlay=LIBCLC)
INTEL = Root("intel", "bookworm", "amd64", ("intel-opencl-icd",))
