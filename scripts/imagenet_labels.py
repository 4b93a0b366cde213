"""Turns the `id2label` of a model's config.json, on standard input, into one label per line."""

import json
import sys

labels = json.load(sys.stdin)["id2label"]
for index in range(len(labels)):
    print(labels[str(index)])
