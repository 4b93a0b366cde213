"""Work that arithmetic bounds: matrix products and ResNet-18."""

from functools import partial
from typing import Any

import numpy as np
import peers
import resnet
from binding import NEW
from memory_rows import SAMPLE, check_sample
from race import Call, Contender
from session import Row, Session, check

# M, N and K.
SHAPES = [(1024, 1024, 1024), (64, 3136, 576), (512, 49, 4608), (128, 1536, 384), (1000, 999, 1001)]


def products(s: Session) -> None:
    shapes = [(4096, 4096, 4096)] * (s.kind == "gpu") + SHAPES
    again = []
    for m, n, k in shapes:
        if s.wants(title := f"matmul {m}x{n}x{k}"):
            with s.row(title, 2 * m * n * k, "GFLOP/s") as row:
                a, b = s.random(m, k), s.random(k, n)
                verify = partial(check_sample, a[SAMPLE].astype(float) @ b)
                product(s, row, a, b, verify)
                if (m, n, k) == shapes[0]:
                    row.goals = s.by_kind({"cuBLAS": 0.87}, {"FMA ceiling": 0.7}, {"FMA ceiling": 0.75})
                else:
                    row.goals = s.by_kind({"CLBlast": 2, "cuBLAS": 0.7}, {"CLBlast": 5}, {"OpenBLAS": 0.9})
                again.append((row, partial(peers.tuned_clblast_product, s, a, b), verify))
    for row, make, verify in again if s.kind != "host" else []:
        peers.measure(s, row, "CLBlast, good parameters", make, verify)
        s.time_entries()


def product(s: Session, row: Row, a: np.ndarray, b: np.ndarray, verify: Any) -> None:
    x, y, result = s.cx.tensor(a), s.cx.tensor(b), s.cx.empty("f32", [len(a), b.shape[1]])
    s.time_eager(row, result, s.cx.bind("matmul", result, x, y), verify)
    s.time_ours(row, s.cx.bind("matmul", NEW, x, y), verify, tunable=True)
    s.time_ceiling(row, "FMA")
    rivals = {
        "CLBlast": peers.clblast_product,
        "cuBLAS": peers.cublas_product,
        "OpenBLAS": peers.numpy_product,
    }
    for name in s.by_kind(["CLBlast", "cuBLAS"], ["CLBlast", "OpenBLAS"], ["OpenBLAS"]):
        peers.measure(s, row, name, partial(rivals[name], s, a, b), verify)


class Layers:
    """ResNet's layers in libtensor. Each weight is drawn at random when it is first needed."""

    def __init__(self, s: Session) -> None:
        self.s, self.cx, self.weights = s, s.cx, dict[str, np.ndarray]()

    def weight(self, name: str, shape: list[int], scale: float, centre: float = 0) -> Any:
        if name not in self.weights:
            self.weights[name] = self.s.random(*shape) * np.float32(scale) + np.float32(centre)
        tensor = self.cx.tensor(self.weights[name])
        self.cx.set_kind(tensor, "kind_constant")
        return tensor

    def conv(self, x: Any, name: str, stride: int, padding: int) -> Any:
        inputs, size = self.cx.shape(x).at[1], 2 * padding + 1
        outputs = 64 if name == "conv1" else inputs * stride
        weight = self.weight(f"{name}.weight", [outputs, inputs, size, size], 2 / size / inputs**0.5)
        return self.cx.conv2d(
            NEW, x, weight, None, {"stride": (stride, stride), "padding": (padding, padding)}
        )

    def batch_norm(self, x: Any, name: str) -> Any:
        parts = zip(resnet.norm_names(name), (0, 1, 1, 0), strict=True)
        return self.cx.batch_norm(
            NEW, x, *(self.weight(part, [self.cx.shape(x).at[1]], 0.2, at) for part, at in parts), 1e-5
        )

    def relu(self, x: Any) -> Any:
        return self.cx.relu(NEW, x)

    def add(self, a: Any, b: Any) -> Any:
        return self.cx.add(NEW, a, b)

    def max_pool(self, x: Any) -> Any:
        return self.cx.max_pool2d(NEW, x, 3, 3, {"stride": (2, 2), "padding": (1, 1)})

    def mean(self, x: Any) -> Any:
        return self.cx.mean(NEW, x, [2, 3])

    def linear(self, x: Any, name: str) -> Any:
        weight = self.cx.transpose(self.weight(f"{name}.weight", [1000, 512], 0.1), 0, 1)
        return self.cx.add(NEW, self.cx.matmul(NEW, x, weight), self.weight(f"{name}.bias", [1000], 0.1))


def network(s: Session) -> None:
    """One frame, from the input in the host's memory to the logits there."""
    if not s.wants("ResNet-18"):
        return
    with s.row("ResNet-18", patience=2) as row:
        cx, layers, image, logits = s.cx, Layers(s), s.random(1, 3, 224, 224), np.empty((1, 1000), np.float32)
        x = cx.empty("f32", image.shape)
        write = cx.bind("write", x, image, image.nbytes)

        def frame(replay: Call, read: Call) -> None:
            write()
            replay()
            read()

        for how, replay, y in s.record(lambda: resnet.network(x, layers), 10 * s.options.tune):
            verify = partial(check, expected=resnet.onnx_runtime(layers.weights)(image))
            ours = Contender(partial(frame, replay, cx.bind("read", y, logits, logits.nbytes)))
            ours.call()
            verify(logits)
            s.enter(row.ours, how, ours)
        rivals = {
            "cuDNN": peers.cudnn_resnet,
            "tinygrad": peers.tinygrad_resnet,
            "ONNX Runtime": peers.onnx_runtime_resnet,
        }
        for name in s.by_kind(["cuDNN", "tinygrad"], ["ONNX Runtime", "tinygrad"], ["ONNX Runtime"]):
            peers.measure(s, row, name, partial(rivals[name], s, layers.weights, image), verify)
        row.goals = s.by_kind(
            {"cuDNN": 1}, {"ONNX Runtime": 1 / 1.75, "tinygrad": 1 / 0.35}, {"ONNX Runtime": 1 / 1.1}
        )


SECTIONS = [products, network]
