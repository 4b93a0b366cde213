"""Gives each float model's error at the precision f16, against ONNX Runtime or LiteRT in f32."""

import argparse
import os
import re
from pathlib import Path

from models import MODELS, PEERS, ROOT, inputs_of

# isort: split
import numpy as np
from binding import Context
from model import Model
from PIL import Image
from report import markdown, replace_section


def realistic(x: np.ndarray) -> np.ndarray:
    """A photo in place of an image, from 0 to 1; and anything else as it is."""
    if x.ndim != 4:
        return x
    is_planar = x.shape[1] == 3
    height, width = x.shape[2:] if is_planar else x.shape[1:3]
    photo = Image.open(ROOT / "c-examples/data/chelsea.png").convert("RGB").resize((width, height))
    pixels = np.asarray(photo, np.float32)[None] / 255
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)) if is_planar else pixels


def errors(actual: list[np.ndarray], expected: list[np.ndarray]) -> list[str]:
    """Over all outputs together: the relative L2 error, and the worst one as a share of the largest value."""
    ours, theirs = (
        np.concatenate([y.ravel() for y in side]).astype(np.float64) for side in (actual, expected)
    )
    shares = [np.linalg.norm(ours - theirs, order) / np.linalg.norm(theirs, order) for order in (2, np.inf)]
    return [f"{share:.1e}" for share in shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the models to run; default: all")
    parser.add_argument("--device", choices=["host", "opencl"], default="host")
    parser.add_argument("--publish", action="store_true", help="put the table into docs/models.md")
    options = parser.parse_args()
    lines = [["model", "relative L2 error", "worst error over the largest value"]]
    with Context(options.device) as cx:
        cx.set_precision("f16")
        for title, pattern, shapes in MODELS:
            if re.search(options.only, title) and "int8" not in title:
                (path,) = Path(os.environ["LIBTENSOR_MODELS"]).glob(pattern)
                arrays = [realistic(x) for x in inputs_of(path, shapes)]
                with Model(cx, path) as model:
                    (actual,) = model.recorded(*arrays)
                lines.append([title, *errors(actual, PEERS[path.suffix][2](path, arrays, 1)())])
    table = markdown(lines, left_columns=1)
    print(table)
    if options.publish:
        replace_section("models.md", "f16 errors", table)


if __name__ == "__main__":
    main()
