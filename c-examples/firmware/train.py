"""Trains the network of digits.c, and writes digits.safetensors and samples.safetensors beside it.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0): 8x8 images with values from 0 to 16.
The samples are the fifth of the images that training does not see. Run `make train-digits`.
"""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

CREDIT = {"data": "Optical Recognition of Handwritten Digits; E. Alpaydin and C. Kaynak; CC BY 4.0"}
FULL_SCALE = 16


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.2, stratify=labels, random_state=0
    )
    network = MLPClassifier(hidden_layer_sizes=[32], alpha=0.01, max_iter=1000, random_state=0)
    network.fit(train_images / FULL_SCALE, train_labels)
    print(f"held-out accuracy: {network.score(test_images / FULL_SCALE, test_labels):.3f}")

    weights = {
        "hidden.weight": network.coefs_[0] / FULL_SCALE,  # so that it takes the pixels as they are
        "hidden.bias": network.intercepts_[0],
        "output.weight": network.coefs_[1],
        "output.bias": network.intercepts_[1],
    }
    samples = {"images": test_images, "labels": test_labels}
    for name, tensors, dtype in [("digits", weights, np.float32), ("samples", samples, np.uint8)]:
        packed = {key: np.ascontiguousarray(value, dtype) for key, value in tensors.items()}
        save_file(packed, Path(__file__).with_name(f"{name}.safetensors"), CREDIT)


if __name__ == "__main__":
    main()
