"""The work around a vision model, and the whole of the face example, beside OpenCV and LiteRT."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import faces_oracle
import numpy as np
import peers
from binding import BUILD, NEW
from race import Contender
from session import Row, Session, check

HEIGHT, WIDTH = 1080, 1920
HEADS = [(960, 600, 2.8, 10), (370, 500, 2.6, 20), (1550, 450, 2.5, -25)]
# OpenCV blends bytes in fixed point, so that a pixel may differ by a step.
TOLERANCE = 5e-3

Run = Callable[[], np.ndarray]


def nv12(rgb: np.ndarray) -> np.ndarray:
    frame = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    frame[HEIGHT:] = frame[HEIGHT:].reshape(2, -1).T.reshape(-1, WIDTH)
    return frame


def enter_opencv(s: Session, row: Row, name: str, run: Run, verify: Callable[[np.ndarray], None]) -> None:
    """OpenCV and LiteRT run on the host's processor, so they are no peers of a GPU."""
    cv2.setNumThreads(s.options.threads)
    if s.kind != "gpu":
        s.versions["opencv"] = cv2.__version__
        peers.measure(s, row, name, partial(peers.Peer, run, result=run), verify)


def letterbox(s: Session) -> None:
    if not s.wants(title := "1080p NV12 to a 640x640 letterbox"):
        return
    cx, frame = s.cx, nv12(faces_oracle.scene(WIDTH, HEIGHT, HEADS))
    rgb, small = np.empty((HEIGHT, WIDTH, 3), np.uint8), np.empty((360, 640, 3), np.uint8)
    square, planes = np.empty((640, 640, 3), np.uint8), np.empty((3, 640, 640), np.float32)

    def boxed() -> np.ndarray:
        cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, rgb), (640, 360), small)
        return cv2.copyMakeBorder(small, 140, 140, 0, 0, cv2.BORDER_CONSTANT, square, (114, 114, 114))

    def as_blob() -> np.ndarray:
        return cv2.dnn.blobFromImage(boxed(), 1 / 255)[0]

    def by_planes() -> np.ndarray:
        for plane, values in zip(planes, cv2.split(boxed()), strict=True):
            cv2.addWeighted(values, 1 / 255, values, 0, 0, plane, cv2.CV_32F)
        return planes

    with s.pipeline(title) as row:
        y, uv = cx.tensor(frame[:HEIGHT]), cx.tensor(frame[HEIGHT:].reshape(HEIGHT // 2, -1, 2))

        def build() -> Any:
            x = cx.permute(cx.nv12_to_rgb(NEW, y, uv, "bt601"), [2, 0, 1])
            x = cx.pad(
                NEW, cx.resize2d(NEW, x, 360, 640, "bilinear"), [0, 140, 0], [0, 140, 0], "pad_constant", 114
            )
            return cx.mul(NEW, cx.cast(NEW, x, "f32"), 1 / 255)

        verify = partial(check, expected=as_blob(), tolerance=TOLERANCE)
        s.time_ours(row, build, verify)
        launches = cx.query("recording_summary", "summary", cx.record(lambda: [build()])[0]).launches
        row.note, row.goals = f"{launches} launch{'es' * (launches > 1)}", s.by_kind({}, {}, {"OpenCV": 1})
        for run in (as_blob, by_planes):
            enter_opencv(s, row, "OpenCV", run, verify)


def crop(s: Session, title: str, pixels: np.ndarray, left: float = 830, name: str = "linear") -> None:
    cx, result = s.cx, np.zeros((192, 192, pixels.shape[2]), pixels.dtype)
    # No position lies half way between two pixels, where the nearest is a matter of taste.
    matrix = np.array([[2.1, -0.7, left + 0.03], [0.7, 2.1, 320.03]], np.float32)
    flags = cv2.WARP_INVERSE_MAP | {"linear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}[name]
    run = partial(cv2.warpAffine, pixels, matrix, (192, 192), result, flags)
    with s.pipeline(title) as row:
        image, matrices, crop = cx.permute(cx.tensor(pixels), [2, 0, 1]), cx.tensor(matrix), cx.tensor(result)

        def build() -> Any:
            cx.warp(cx.permute(crop, [2, 0, 1]), image, matrices, 192, 192, {"filter": f"sample_{name}"})
            return crop

        verify = partial(check, expected=run().copy(), tolerance=TOLERANCE)
        s.time_ours(row, build, verify)
        enter_opencv(s, row, "OpenCV", run, verify)
        row.goals = s.by_kind({}, {}, {"OpenCV": 1 / 1.5})


def crops(s: Session) -> None:
    rgb = faces_oracle.scene(WIDTH, HEIGHT, HEADS)
    kinds: dict[str, dict[str, Any]] = {"RGB": {"pixels": rgb}}
    if s.kind == "host":
        kinds |= {
            "grey": {"pixels": rgb[..., :1].copy()},
            "RGBA": {"pixels": cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)},
            "RGB in f32": {"pixels": rgb.astype(np.float32)},
            "RGB, half outside": {"pixels": rgb, "left": -130},
            "RGB, nearest pixel": {"pixels": rgb, "name": "nearest"},
        }
    for kind, arguments in kinds.items():
        if s.wants(title := f"192x192 affine crop of 1080p {kind}"):
            crop(s, title, **arguments)


def our_faces(s: Session, frame: np.ndarray) -> Run:
    native, results = ctypes.CDLL(str(BUILD / "bench_faces.so")), np.empty((16, 5 + 2 * 468), np.float32)
    native.faces_open.restype = ctypes.c_void_p
    models = [bytes(path) for path in (faces_oracle.DETECTOR, faces_oracle.LANDMARKS)]
    finder = ctypes.c_void_p(native.faces_open(s.cx.pointer, *models, frame.ctypes, HEIGHT, WIDTH))
    s.leaving.callback(native.faces_close, finder)
    return lambda: results[: native.faces_find(finder, results.ctypes)]


def peers_faces(frame: np.ndarray, threads: int) -> Run:
    pipeline, rgb = faces_oracle.Pipeline(threads=threads), np.empty((HEIGHT, WIDTH, 3), np.uint8)
    return lambda: pipeline(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, rgb))


def faces(s: Session) -> None:
    for count, words in [(1, "one face"), (3, "three faces")]:
        if not s.wants(title := f"face pipeline, 1080p NV12, {words}"):
            continue
        with s.pipeline(title, patience=3) as row:
            frame = nv12(faces_oracle.scene(WIDTH, HEIGHT, HEADS[:count]))
            run, verify = (
                our_faces(s, frame),
                partial(check, expected=peers_faces(frame, 1)(), tolerance=1e-3),
            )
            verify(run().reshape(count, -1))
            s.enter(row.ours, "replayed", Contender(run))
            # Each of the peer's three libraries has its own threads, which can cost more than they gain.
            for threads in {1, s.options.threads}:
                enter_opencv(s, row, "OpenCV and LiteRT", peers_faces(frame, threads), verify)
            if s.kind == "gpu" and count == 1:
                row.others["1.5 ms"] = 1.5e-3
            row.goals = s.by_kind({"1.5 ms": 1}, {}, {"OpenCV and LiteRT": 1 / 0.8})


SECTIONS = [letterbox, crops, faces]
