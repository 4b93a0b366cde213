"""A recorded model, run from inputs on the host to outputs there."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from model import Model


@dataclass
class Frame:
    calls: list[Callable[[], Any]]
    results: list[np.ndarray]
    launches: int

    def run(self) -> list[np.ndarray]:
        for call in self.calls:
            call()
        return self.results


def recorded_frame(cx: Any, path: Path, arrays: list[np.ndarray], precision: str = "f32") -> Frame:
    """It has run once, and lasts as long as the context."""
    cx.set_precision(precision)
    model, inputs = Model(cx, path), [cx.tensor(x) for x in arrays]
    recording, outputs = cx.record(lambda: model.apply(inputs))
    cx.replay(recording)
    results = [cx.numpy(y) for y in outputs]
    calls = [cx.bind("write", tensor, x, x.nbytes) for tensor, x in zip(inputs, arrays, strict=True)]
    calls.append(cx.bind("replay", recording))
    calls += [cx.bind("read", tensor, y, y.nbytes) for tensor, y in zip(outputs, results, strict=True)]
    return Frame(calls, results, cx.query("recording_summary", "summary", recording).launches)
