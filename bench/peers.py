"""The other libraries. Each gives a `Peer`, or raises `Absent` where it is not installed or has no such device."""

import ctypes
import importlib.metadata
import os
from collections.abc import Callable
from ctypes import byref, c_char_p, c_float, c_size_t
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import resnet
from race import Contender
from session import Row, Session

Weights = dict[str, np.ndarray]

# For CLBlast's large products: big tiles in local memory on a GPU, and wide vectors without it on a CPU.
CLBLAST_NAMES = "GEMMK KREG KWG KWI MDIMA MDIMC MWG NDIMB NDIMC NWG SA SB STRM STRN VWM VWN"
CLBLAST_PARAMETERS = {
    "gpu": (0, 1, 16, 2, 16, 16, 128, 16, 16, 128, 1, 1, 1, 1, 4, 4),
    "cpu": (0, 1, 32, 2, 4, 4, 64, 8, 8, 32, 0, 0, 0, 0, 8, 4),
}


class Absent(Exception):
    pass


@dataclass(kw_only=True)
class Peer(Contender):
    result: Callable[[], np.ndarray]
    # Tensors whose addresses a CUDA graph holds.
    kept: Any = None


def measure(
    s: Session, row: Row, name: str, make: Callable[[], Peer], verify: Callable[[np.ndarray], None]
) -> None:
    if not s.wants_peer(name):
        return
    try:
        peer = make()
        peer.call()
        verify(peer.result())
    except Exception as reason:  # noqa: BLE001 (a peer may fail in any way; the table says so, and the run goes on)
        s.absent[name] = (
            str(reason) if isinstance(reason, Absent) else f"on {row.name} it failed with {reason!r}"
        )
        return
    s.enter(row.others, name, peer)


def module(s: Session, name: str) -> Any:
    try:
        found = importlib.import_module(name)
    except ImportError:
        raise Absent(f"{name} is not installed") from None
    s.versions[name] = importlib.metadata.version(name)
    return found


def numpy_product(s: Session, a: np.ndarray, b: np.ndarray) -> Peer:
    c = a @ b
    return Peer(partial(module(s, "numpy").matmul, a, b, out=c), result=lambda: c)


def clblast() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libclblast.so.1")
    except OSError:
        raise Absent("libclblast.so.1 is not installed") from None


def clblast_product(s: Session, a: np.ndarray, b: np.ndarray) -> Peer:
    (m, k), n, row_major, as_it_is = a.shape, b.shape[1], 101, 111
    gemm, c = clblast().CLBlastSgemm, s.raw.upload(np.zeros((m, n), np.float32))
    left, right, out = (
        [x, c_size_t(0), c_size_t(width)] for x, width in [(s.raw.upload(a), k), (s.raw.upload(b), n), (c, n)]
    )
    args = [*map(c_size_t, (m, n, k)), c_float(1), *left, *right, c_float(0), *out, byref(s.raw.queue), None]
    return Peer(
        partial(gemm, row_major, as_it_is, as_it_is, *args),
        s.raw.finish,
        result=lambda: s.raw.download(c, (m, n)),
    )


def tuned_clblast_product(s: Session, a: np.ndarray, b: np.ndarray) -> Peer:
    """The parameters stay for the rest of the process."""
    names, count = CLBLAST_NAMES.encode().split(), len(CLBLAST_NAMES.split())
    lists = (c_char_p * count)(*names), (c_size_t * count)(*CLBLAST_PARAMETERS[s.kind])
    if status := clblast().CLBlastOverrideParameters(s.raw.device, b"Xgemm", 32, c_size_t(count), *lists):
        raise Absent(f"CLBlast refuses its parameters with status {status}")
    return clblast_product(s, a, b)


def cuda(s: Session) -> Any:
    torch = module(s, "torch")
    if not torch.cuda.is_available() or torch.cuda.get_device_name() != s.device_name:
        raise Absent("PyTorch does not reach this device through CUDA")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch


def cublas_product(s: Session, a: np.ndarray, b: np.ndarray) -> Peer:
    torch = cuda(s)
    left, right = torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()
    c, graph, repeats = left @ right, torch.cuda.CUDAGraph(), 10
    # In a graph, the small products do not wait for Python.
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            torch.mm(left, right, out=c)
    return Peer(
        graph.replay, torch.cuda.synchronize, repeats, result=lambda: c.cpu().numpy(), kept=(left, right)
    )


class FoldedLayers:
    """ResNet's layers for PyTorch and tinygrad, with each batch norm folded into its convolution."""

    def __init__(self, weights: Weights, upload: Callable[[np.ndarray], Any], functions: Any) -> None:
        self.weights, self.upload, self.functions = weights, upload, functions
        self.uploaded: dict[str, list[Any]] = {}

    def once(self, name: str, *arrays: np.ndarray) -> list[Any]:
        if name not in self.uploaded:
            self.uploaded[name] = [self.upload(np.ascontiguousarray(array)) for array in arrays]
        return self.uploaded[name]

    def conv(self, x: Any, name: str, stride: int, padding: int) -> Any:
        return x, name, stride, padding

    def batch_norm(self, pending: Any, norm: str) -> Any:
        x, name, stride, padding = pending
        mean, variance, scale, bias = (self.weights[part] for part in resnet.norm_names(norm))
        gain = scale / np.sqrt(variance + np.float32(1e-5))
        folded = self.once(
            name, self.weights[f"{name}.weight"] * gain[:, None, None, None], bias - mean * gain
        )
        return self.functions.conv2d(x, *folded, stride=stride, padding=padding)

    def relu(self, x: Any) -> Any:
        return x.relu()

    def add(self, a: Any, b: Any) -> Any:
        return a + b

    def max_pool(self, x: Any) -> Any:
        return self.functions.max_pool2d(x, (3, 3), stride=2, padding=1)

    def mean(self, x: Any) -> Any:
        return x.mean((2, 3))

    def linear(self, x: Any, name: str) -> Any:
        weight, bias = self.once(name, self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])
        return x @ weight + bias


def cuda_graph_frame(torch: Any, network: Callable[[Any], Any], image: np.ndarray) -> Peer:
    """A network of PyTorch's in a CUDA graph, from pinned memory to pinned memory."""
    source = torch.from_numpy(image).pin_memory()
    x, graph = source.cuda(), torch.cuda.CUDAGraph()
    logits = network(x).cpu().pin_memory()
    with torch.cuda.graph(graph):
        x.copy_(source, non_blocking=True)
        logits.copy_(network(x), non_blocking=True)

    def frame() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return Peer(frame, result=logits.numpy, kept=(network, source, x))


def cudnn_resnet(s: Session, weights: Weights, image: np.ndarray) -> Peer:
    torch = cuda(s)
    layers = FoldedLayers(weights, lambda array: torch.from_numpy(array).cuda(), torch.nn.functional)
    return cuda_graph_frame(torch, lambda x: resnet.network(x, layers), image)


def tinygrad_resnet(s: Session, weights: Weights, image: np.ndarray) -> Peer:
    os.environ["DEV"] = "CL"
    tinygrad = module(s, "tinygrad")
    # Left to itself, it takes the first platform.
    runtime = importlib.import_module("tinygrad.runtime.ops_cl")
    runtime.CLDevice.device_ids = [ctypes.cast(s.raw.device, runtime.cl.cl_device_id)]
    layers = FoldedLayers(weights, lambda array: tinygrad.Tensor(array).realize(), tinygrad.Tensor)
    network = tinygrad.TinyJit(lambda x: resnet.network(x, layers).realize())

    def frame() -> np.ndarray:
        return network(tinygrad.Tensor(image).realize()).numpy()

    return Peer(frame, result=frame)


def onnx_runtime_resnet(s: Session, weights: Weights, image: np.ndarray) -> Peer:
    module(s, "onnxruntime")
    frame = partial(resnet.onnx_runtime(weights, s.options.threads), image)
    return Peer(frame, result=frame)
