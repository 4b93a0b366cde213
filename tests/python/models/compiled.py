"""Models through `tensor compile` and the C compiler, with NumPy arrays for their inputs and outputs."""

import ctypes
import re
import subprocess

import numpy as np
from binding import BUILD, ROOT, TensorError

WARNINGS = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


class Refusal(Exception):
    """What the command said, where it failed."""


def compile_model(folder, name, source, *options):
    """Writes NAME.h and NAME.c, from a model's bytes or an ONNX `ModelProto`."""
    path = folder / f"{name}.model"
    path.write_bytes(source if isinstance(source, bytes) else source.SerializeToString())
    command = [BUILD / "tensor", "compile", path, "--name", name, "--out", folder, *options]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode:
        assert result.returncode == 1, result.stderr
        raise Refusal(result.stderr)


def firsts(cases, effort):
    """Unless the effort is full, the first case of each op and type."""
    by_kind = {re.sub(r"-\d+$", "", name): name for name in reversed(cases) if "uint8" not in name}
    return {f"m{at}": name for at, name in enumerate(cases if effort == "full" else by_kind.values())}


def shapes(names, arrays):
    return [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in zip(names, arrays, strict=True)]


def link(folder):
    """One library of all the C in a folder."""
    sources, library = sorted(folder.glob("*.c")), folder / "models.so"
    flags = ["-std=c11", *WARNINGS, "-pipe", "-shared", "-fPIC", f"-I{ROOT / 'include'}"]
    subprocess.run(
        ["cc", *flags, *sources, BUILD / "libtensor.so", f"-Wl,-rpath,{BUILD}", "-o", library], check=True
    )
    return ctypes.CDLL(str(library))


class Compiled:
    """An open model of a library from `link`. Guard bytes follow its arena, which starts as noise."""

    GUARD_BYTES = 64

    def __init__(self, cx, library, folder, name):
        self.cx, self.library, self.name = cx, library, name
        header = (folder / f"{name}.h").read_text()
        self.macros = dict(re.findall(rf"^#define {name.upper()}_(\w+) (.*)$", header, re.MULTILINE))
        inputs, outputs, size = (int(self.macros[key]) for key in ("INPUTS", "OUTPUTS", "ARENA_BYTES"))
        handle = cx.lib.types["tensor_t"]
        fields = [
            ("cx", ctypes.c_void_p),
            ("inputs", handle * max(inputs, 1)),
            ("outputs", handle * max(outputs, 1)),
        ]
        self.model = type("model", (ctypes.Structure,), {"_fields_": [*fields, ("rest", handle * 2)]})()
        self.memory = np.random.default_rng(0).integers(0, 256, size + self.GUARD_BYTES, np.uint8)
        self.guard = self.memory[size:].copy()
        self.call("open", cx.pointer, ctypes.c_void_p(self.memory.ctypes.data), ctypes.c_size_t(size))
        self.inputs, self.outputs = self.model.inputs[:inputs], self.model.outputs[:outputs]

    def call(self, function, *arguments):
        if code := getattr(self.library, f"{self.name}_{function}")(ctypes.byref(self.model), *arguments):
            text = ctypes.create_string_buffer(256)
            self.cx.lib.c.tensor_error_message(self.cx.pointer, text, len(text))
            raise TensorError(code, text.value.decode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        getattr(self.library, f"{self.name}_close")(ctypes.byref(self.model))
        assert (self.memory[-self.GUARD_BYTES :] == self.guard).all()

    def __call__(self, *arrays, run=None):
        for tensor, x in zip(self.inputs, arrays, strict=True):
            x = np.array(x, order="C")
            self.cx.write(tensor, x, x.nbytes)
        run() if run else self.call("run")
        return [self.cx.numpy(y) for y in self.outputs]

    def recorded(self, *arrays):
        recording, _ = self.cx.record(lambda: self.call("run") or [])
        try:
            return self(*arrays, run=lambda: self.cx.replay(recording))
        finally:
            self.cx.release_recording(recording)
