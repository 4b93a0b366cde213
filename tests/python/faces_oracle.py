"""The steps of c-examples/faces, in OpenCV and LiteRT: the oracle of its tests, and its peer in the benchmark."""

import os
from pathlib import Path

import cv2
import numpy as np

MEDIAPIPE = Path(os.environ["LIBTENSOR_MODELS"]) / "mediapipe-0.10.14"
DETECTOR, LANDMARKS = MEDIAPIPE / "face_detection_short_range.tflite", MEDIAPIPE / "face_landmark.tflite"
ASTRONAUT = Path(__file__).parents[2] / "c-examples/data/astronaut.jpg"

# For each size of input: the strides of MediaPipe's anchors, and how many a cell has.
ANCHORS = {128: [(8, 2), (16, 6)], 192: [(4, 1)]}
CROP = 192
INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class Network:
    def __init__(self, path, threads):
        from ai_edge_litert.interpreter import Interpreter

        self.running = Interpreter(model_path=str(path), num_threads=threads)
        self.running.allocate_tensors()
        (self.input,), self.outputs = self.running.get_input_details(), self.running.get_output_details()

    def __call__(self, x):
        self.running.set_tensor(self.input["index"], x[None])
        self.running.invoke()
        return [self.running.get_tensor(output["index"])[0] for output in self.outputs]


class Pipeline:
    """Gives a row for each face: its score, its box's centre and size, and each landmark's x and y."""

    def __init__(self, detector=DETECTOR, threads=1):
        self.detector, self.landmarker = Network(detector, threads), Network(LANDMARKS, threads)
        self.side = int(self.detector.input["shape"][1])
        self.anchors = np.concatenate(
            [
                np.mgrid[: self.side : stride, : self.side : stride].T.reshape(-1, 2).repeat(count, 0)
                + stride / 2
                for stride, count in ANCHORS[self.side]
            ]
        )

    def __call__(self, rgb):
        size = np.array(rgb.shape[1::-1])
        step, corner = size.max() / self.side, (size - size.max()) / 2
        matrix = np.column_stack([np.eye(2) * step, corner + (step - 1) / 2])
        boxed = cv2.warpAffine(rgb, matrix, (self.side, self.side), flags=INVERSE)
        offsets, logits = self.detector(boxed * np.float32(1 / 127.5) - 1)
        likely = np.flatnonzero(logits[:, 0] > 0)
        scores, offsets = 1 / (1 + np.exp(-logits[likely, 0])), offsets[likely].reshape(-1, 8, 2)
        points, sizes = (offsets + self.anchors[likely, None]) * step + corner, offsets[:, 1] * step
        kept = cv2.dnn.NMSBoxes(np.hstack([points[:, 0] - sizes / 2, sizes]), scores, 0, 0.3)[:16]
        rows = [
            np.hstack([scores[k], points[k, 0], sizes[k], self.landmarks(rgb, points[k], sizes[k]).ravel()])
            for k in kept
        ]
        return np.reshape(rows, (-1, 5 + 2 * 468))

    def landmarks(self, rgb, points, size):
        centre, (across, down) = points[0] - 0.5, points[3] - points[2]
        to_crop = cv2.getRotationMatrix2D(
            centre, np.degrees(np.arctan2(down, across)), CROP / (1.5 * size.max())
        )
        to_crop[:, 2] += (CROP - 1) / 2 - centre
        crop = cv2.warpAffine(rgb, to_crop, (CROP, CROP), borderMode=cv2.BORDER_REPLICATE)
        mesh, _ = self.landmarker(crop * np.float32(1 / 255))
        return (
            cv2.transform(mesh.reshape(1, -1, 3)[..., :2] - 0.5, cv2.invertAffineTransform(to_crop))[0] + 0.5
        )


def scene(width, height, heads):
    """RGB with a copy of the astronaut's head at each `(x, y, scale, degrees)`."""
    photo, rgb = (
        cv2.imread(str(ASTRONAUT))[:260, 110:340, ::-1].copy(),
        np.full((height, width, 3), 90, np.uint8),
    )
    for x, y, scale, degrees in heads:
        matrix = cv2.getRotationMatrix2D((115, 130), degrees, scale)
        matrix[:, 2] += (x - 115, y - 130)
        cv2.warpAffine(photo, matrix, (width, height), rgb, borderMode=cv2.BORDER_TRANSPARENT)
    return rgb
