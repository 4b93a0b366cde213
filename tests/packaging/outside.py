"""What the packaging tests share. `make test-packaging` sets the environment that it reads."""

import os
import subprocess
import tomllib
from pathlib import Path

import onnx
from graphs import graph, model_of, node, port

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["LIBTENSOR_BUILD"])
CARGO_DIR = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
PROFILE = os.environ.get("PROFILE", "release")
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
WEIGHTS = Path(os.environ["LIBTENSOR_MODELS"]) / "resnet18.a1_in1k-model.safetensors"
SYSTEM_LIBRARIES = ["-lpthread", "-ldl", "-lm"]
IMAGENET_CATS = range(281, 286)


def attempt(*command, cwd=ROOT, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )


def run(*command, **options):
    """The standard output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def assert_sees_a_cat(program, device="host", **variables):
    photo = ROOT / "c-examples/data/chelsea.png"
    lines = run(program, "--device", device, "--top", 3, WEIGHTS, photo, cwd="/", **variables).splitlines()
    assert [int(line.split("\t")[0]) in IMAGENET_CATS for line in lines] == [True] * 3, lines


def save_scaling_model(consumer, factor):
    """Writes the model that scale.c runs, and returns its name in the consumer."""
    nodes = [node("Constant", "", "factor", value_float=float(factor)), node("Mul", "x factor", "y")]
    onnx.save(model_of(graph(nodes, [port("x", shape=["length"])], ["y"])), consumer / "a model.onnx")
    return "a model.onnx"


def cmake(consumer, *targets, **settings):
    """Configures the consumer and builds these targets; returns the build folder."""
    output = consumer / "out"
    run("cmake", "-S", consumer, "-B", output, *(f"-D{name}={value}" for name, value in settings.items()))
    run("cmake", "--build", output, "--target", *targets)
    return output
