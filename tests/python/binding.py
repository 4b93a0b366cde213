"""libtensor through ctypes. Every signature, struct and constant is read from tensor.h.

    with Context("opencl") as cx:
        y = cx.add(NEW, cx.tensor(np.ones(3, np.float32)), 0.5)
        print(cx.numpy(y))

`cx.name(...)` calls `tensor_name(cx, ...)` and raises `TensorError` if it fails. Arguments are converted by
the parameter's C type: a number to a scalar handle, a sequence to `tensor_dims` or to an array of handles, a
dictionary to a struct, and a string such as "f32" to its constant. `library().c` has the raw functions.
"""

import ctypes
import functools
import os
import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from values import BLOCK_LEN, BLOCKS, NUMPY, Blocks, dtype_of

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LIBTENSOR_BUILD", ROOT / "build"))

# As a destination; and for an absent optional tensor, pass None.
NEW = "new"

C_TYPES = {
    "void": None,
    "bool": ctypes.c_bool,
    "char": ctypes.c_char,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    "ptrdiff_t": ctypes.c_ssize_t,
    **{f"{u}int{bits}_t": getattr(ctypes, f"c_{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
}


class Header:
    """The declarations of tensor.h. `functions` maps a name to its result and its `(type, name)` parameters."""

    def __init__(self, path=ROOT / "include/tensor.h"):
        self.source = Path(path).read_text()
        text = re.sub(r"/\*.*?\*/", "", self.source, flags=re.DOTALL).replace("\\\n", "")
        numbers = re.findall(
            r"^#define TENSOR_(\w+) (?:.*\(tensor_t\)\{)?(0x\w+|-?\d+)(?i:[ul})]*)$", text, re.MULTILINE
        )
        self.constants = {name.lower(): int(value, 0) for name, value in numbers}
        self.types, self.functions = dict(C_TYPES), {}
        text = re.sub(r'^#.*$|^extern "C" \{$|^\}$', "", text, flags=re.MULTILINE)
        for statement in re.findall(r"(?:[^;{]|\{[^}]*\})+;", text):
            self.declare(" ".join(statement[:-1].split()))

    def declare(self, statement):
        if struct := re.fullmatch(r"typedef struct (\w+) \{(.*)\} \w+", statement):
            fields = [
                (name, self.ctype(kind)) for kind, name in map(split_declaration, struct[2].split(";")[:-1])
            ]
            self.types[struct[1]] = type(struct[1], (ctypes.Structure,), {"_fields_": fields})
        elif statement.startswith("typedef "):
            kind, name = split_declaration(statement.removeprefix("typedef "))
            self.types[name] = self.ctype(kind)
        elif function := re.fullmatch(r"(.*?)\btensor_(\w+)\((.*)\)", statement):
            parameters = re.findall(r"(?:[^,(]|\([^)]*\))+", function[3]) if function[3] != "void" else []
            self.functions[function[2]] = (function[1].strip(), [split_declaration(p) for p in parameters])

    def ctype(self, kind):
        """Every pointer but a string is a `c_void_p`, which takes addresses, arrays, `byref` and callbacks."""
        if array := re.fullmatch(r"(.*)\[(\w+)\]", kind):
            length = array[2].removeprefix("TENSOR_").lower()
            return self.ctype(array[1]) * int(self.constants.get(length, length))
        if "*" in kind:
            return ctypes.c_char_p if kind == "const char *" else ctypes.c_void_p
        return self.types.get(kind)


def split_declaration(text):
    """`uint32_t stride[2]` as `("uint32_t[2]", "stride")`."""
    if callback := re.search(r"\(\*(\w+)\)", text):
        return "void *", callback[1]
    kind, name, length = re.fullmatch(r"\s*(.*?) ?(\w+)(\[\w+\])?\s*", text).groups("")
    return kind + length, name


class Library(Header):
    def __init__(self, path):
        super().__init__()
        self.c = ctypes.CDLL(str(path))
        for name, (result, parameters) in self.functions.items():
            if function := getattr(self.c, f"tensor_{name}", None):
                function.restype = self.ctype(result)
                function.argtypes = [self.ctype(kind) for kind, _ in parameters]

    def struct(self, name, /, **fields):
        """A `tensor_<name>`, with its size set."""
        kind = self.types[f"tensor_{name}"]
        types = dict(kind._fields_)
        sized = {"size": ctypes.sizeof(kind)} if kind._fields_[0][0] == "size" else {}
        return kind(
            **sized, **{key: self.convert(types[key].__name__, value) for key, value in fields.items()}
        )

    def convert(self, kind, value):
        if isinstance(value, ctypes.Structure):
            return ctypes.byref(value) if "*" in kind else value
        if kind == "tensor_t":
            if value is None or isinstance(value, str):
                return self.types[kind](self.constants[value or "none"])
            return self.c.tensor_float(value) if isinstance(value, float) else self.c.tensor_int(value)
        if kind == "tensor_dims":
            return self.types[kind](len(value), tuple(self.constants.get(n, n) for n in value))
        if isinstance(value, dict):
            name = re.search(r"tensor_(\w+)", kind)[1]
            return self.convert(kind, self.struct(name, **value))
        if isinstance(value, list) and kind == "const tensor_t *":
            return (self.types["tensor_t"] * len(value))(*value)
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        if isinstance(value, str | Path):
            return os.fsencode(value) if "char" in kind else self.constants[value]
        return value


@functools.cache
def library():
    return Library(os.environ.get("TENSOR_LIBRARY", BUILD / "libtensor.so"))


class TensorError(Exception):
    """A failed call. `status` is the constant's name without `TENSOR_ERROR_`, in lower case."""

    def __init__(self, code, message):
        super().__init__(message)
        errors = {value: name for name, value in library().constants.items() if name.startswith("error_")}
        self.status = errors.get(code, "").removeprefix("error_")


class Context:
    """A context whose ops run on "host", or on "opencl": the best device, or the one in `TENSOR_DEVICE`."""

    def __init__(self, device="host", **config):
        self.lib, self.pointer = library(), ctypes.c_void_p()
        if code := self.lib.c.tensor_init(
            ctypes.byref(self.lib.struct("config", **config)), ctypes.byref(self.pointer)
        ):
            raise TensorError(code, "tensor_init failed")
        self.device = self.host() if device == "host" else self.opencl_open(None)
        self.use(self.device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.destroy()

    def __getattr__(self, name):
        if name not in self.lib.functions:
            raise AttributeError(name)
        return lambda *args: self.bind(name, *args)()

    def bind(self, name, *args):
        """The call with its arguments already converted, for calling many times."""
        (result, parameters), function = self.lib.functions[name], getattr(self.lib.c, f"tensor_{name}")
        converted = [self.lib.convert(kind, arg) for (kind, _), arg in zip(parameters[1:], args, strict=True)]
        raw = functools.partial(function, self.pointer, *converted)

        def call(_keep_alive=args):
            value = raw()
            if value if result == "tensor_status" else not getattr(value, "id", value):
                text = ctypes.create_string_buffer(1 << 14)
                self.lib.c.tensor_error_message(self.pointer, text, len(text))
                raise TensorError(self.lib.c.tensor_error(self.pointer), text.value.decode())
            return value

        return call

    def query(self, name, struct, *args):
        """The `tensor_<struct>` that `tensor_<name>` fills."""
        value = self.lib.struct(struct)
        self.bind(name, *args, value)()
        return value

    def text(self, name, *args):
        """The text that `tensor_<name>` writes."""
        buffer = ctypes.create_string_buffer(1 << 20)
        self.bind(name, *args, buffer, len(buffer), None)()
        return buffer.value.decode()

    def tensor(self, value):
        """A new tensor that holds an array or `Blocks`."""
        if isinstance(value, Blocks) and value.transposed:
            return self.transpose(self.tensor(value.T), -1, -2)
        data = np.ascontiguousarray(value.raw if isinstance(value, Blocks) else value)
        return self.bind("from", dtype_of(value), value.shape, data, data.nbytes)()

    def numpy(self, tensor):
        """A tensor's contents, as an array or `Blocks`."""
        descriptor = self.query("describe", "descriptor", tensor)
        dtype = self.lib.c.tensor_dtype_name(descriptor.dtype).decode()
        shape = descriptor.shape.at[: descriptor.shape.rank]
        if dtype in BLOCKS:
            shape[-1] = shape[-1] // BLOCK_LEN * self.lib.c.tensor_dtype_bytes(descriptor.dtype)
        data = np.empty(shape, NUMPY.get(dtype, np.uint8))
        self.read(tensor, data, data.nbytes)
        return Blocks(dtype, data) if dtype in BLOCKS else data

    @contextmanager
    def scope(self):
        self.scope_begin()
        try:
            yield
        finally:
            self.scope_end([], 0)

    @contextmanager
    def at_precision(self, precision):
        self.set_precision(precision)
        try:
            yield
        finally:
            self.set_precision("f32")

    def record(self, build):
        """Records `build()`, which returns the list of outputs. Returns the recording and that list."""
        self.record_begin()
        try:
            outputs = build()
        except BaseException:
            self.lib.c.tensor_release_recording(
                self.pointer, self.lib.c.tensor_record_end(self.pointer, None, 0)
            )
            raise
        return self.record_end(outputs, len(outputs)), outputs
