"""The OpenCL driver itself, on the queue that the library opened: for ceilings, raw costs and CLBlast."""

import ctypes
import os
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

READ_WRITE, ALLOC_HOST_PTR, MAP_READ_WRITE = 1, 16, 3


class RawOpenCl:
    def __init__(self, handles: Any) -> None:
        self.driver = ctypes.CDLL(os.environ.get("OPENCL_DYLIB_PATH", "libOpenCL.so.1"))
        self.device, self.context, self.queue = map(
            c_void_p, (handles.device, handles.context, handles.queue)
        )
        self.buffers: list[c_void_p] = []

    def call(self, name: str, *args: Any) -> None:
        if status := getattr(self.driver, name)(*args):
            raise RuntimeError(f"{name} failed with {status}")

    def create(self, name: str, *args: Any) -> c_void_p:
        function, status = getattr(self.driver, name), c_int32()
        function.restype = c_void_p
        made = function(*args, byref(status))
        if status.value:
            raise RuntimeError(f"{name} failed with {status.value}")
        return c_void_p(made)

    def finish(self) -> None:
        self.call("clFinish", self.queue)

    def allocate(self, size_bytes: int, flags: int = READ_WRITE) -> c_void_p:
        """A buffer that lasts until `release_buffers`."""
        self.buffers.append(
            self.create("clCreateBuffer", self.context, c_uint64(flags), c_size_t(size_bytes), None)
        )
        return self.buffers[-1]

    def keep(self, buffers: list[c_void_p]) -> list[c_void_p]:
        """Makes buffers last for the whole run."""
        self.buffers = [buffer for buffer in self.buffers if buffer not in buffers]
        return buffers

    def release_buffers(self) -> None:
        while self.buffers:
            self.call("clReleaseMemObject", self.buffers.pop())

    def transfer(self, direction: str, buffer: c_void_p, array: np.ndarray) -> np.ndarray:
        """A blocking "Write" or "Read"."""
        span = c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        self.call(f"clEnqueue{direction}Buffer", self.queue, buffer, 1, *span, 0, None, None)
        return array

    def upload(self, array: np.ndarray) -> c_void_p:
        buffer = self.allocate(array.nbytes)
        self.transfer("Write", buffer, np.ascontiguousarray(array))
        return buffer

    def download(self, buffer: c_void_p, shape: Any) -> np.ndarray:
        return self.transfer("Read", buffer, np.empty(shape, np.float32))

    def pinned(self, size_bytes: int) -> np.ndarray:
        buffer = self.allocate(size_bytes, READ_WRITE | ALLOC_HOST_PTR)
        span = c_uint64(MAP_READ_WRITE), c_size_t(0), c_size_t(size_bytes)
        return bytes_at(
            self.create("clEnqueueMapBuffer", self.queue, buffer, 1, *span, 0, None, None).value, size_bytes
        )

    def kernel(self, name: str, width: int, buffers: list[c_void_p]) -> c_void_p:
        """A kernel of ceilings.cl on vectors of `width` floats, with its arguments set."""
        return self.kernels(name, width, [buffers])[0]

    def kernels(self, name: str, width: int, arguments: list[list[c_void_p]]) -> list[c_void_p]:
        """Like `kernel`: an object of one program for each list of buffers."""
        source = c_char_p(Path(__file__).with_name("ceilings.cl").read_bytes())
        program = self.create("clCreateProgramWithSource", self.context, 1, byref(source), None)
        options = f"-w -DFLOATS=float{width if width > 1 else ''}".encode()
        self.call("clBuildProgram", program, 1, byref(self.device), options, None, None)
        kernels = [self.create("clCreateKernel", program, name.encode()) for _ in arguments]
        for kernel, buffers in zip(kernels, arguments, strict=True):
            for index, buffer in enumerate(buffers):
                self.call("clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(buffer)), byref(buffer))
        return kernels

    def launch(self, kernel: c_void_p, items: int) -> None:
        self.call(
            "clEnqueueNDRangeKernel", self.queue, kernel, 1, None, byref(c_size_t(items)), None, 0, None, None
        )


def bytes_at(address: int | None, size_bytes: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size_bytes).from_address(address or 0))
