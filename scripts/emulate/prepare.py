"""Compiles a model into a folder, and writes the cases for harness.c there, with the oracle's outputs.

`make emulate` runs this, links and runs the harness, and then runs costs.py.
"""

import argparse
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from oracles import Arrays, Oracle, oracle_for

# Enough for a streaming model's state to show.
CASES = 3
# The deviations that random inputs are tried with, as parts of their range.
SPREADS = [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 128]
TYPES = {"bool": "bool", "f16": "float16", "f32": "float32", "f64": "float64"} | {
    f"{letter}{bits}": f"{word}{bits}"
    for letter, word in [("i", "int"), ("u", "uint")]
    for bits in (8, 16, 32, 64)
}


@dataclass
class Port:
    dtype: np.dtype
    shape: tuple[int, ...]
    zero_point: int | None


def ports(header: str, side: str) -> list[Port]:
    """Those that the header describes as an `input`, an `output` or a `state`."""
    found = re.findall(
        rf"^/\* The {side} '.*': (\w+) \[([\d, ]*)\]\. \*/\n((?:#define .*\n)*)", header, re.MULTILINE
    )
    if unknown := {dtype for dtype, _, _ in found} - TYPES.keys():
        sys.exit(f"NumPy has no {unknown.pop()}, so the model cannot be checked")
    zero_points = [re.search(r"_ZERO_POINT \((.*)\)", facts) for _, _, facts in found]
    return [
        Port(
            np.dtype(TYPES[dtype]), tuple(map(int, re.findall(r"\d+", shape))), int(zero[1]) if zero else None
        )
        for (dtype, shape, _), zero in zip(found, zero_points, strict=True)
    ]


def random_input(port: Port, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Integers that are no levels may be indices, so they are 0 or 1."""
    if port.dtype.kind == "f":
        return np.asarray(rng.normal(0, 2 * spread, port.shape), port.dtype)
    if port.dtype.kind == "b" or (port.zero_point is None and port.dtype.itemsize > 1):
        return np.asarray(rng.integers(0, 2, port.shape), port.dtype)
    least, most = np.iinfo(port.dtype).min, np.iinfo(port.dtype).max
    centre = rng.choice([(least + most) / 2, port.zero_point or 0])
    return np.asarray(
        np.clip(rng.normal(centre, spread * (most - least), port.shape).round(), least, most), port.dtype
    )


def expected_outputs(
    oracle: Oracle, cases: list[Arrays], states: dict[str, str], zeros: Arrays
) -> list[Arrays]:
    """For the cases in turn. `zeros` start the inputs that `states` names, which then follow their outputs."""
    held = dict(zip([name for name in oracle.input_names if name in states], zeros, strict=True))

    def with_states(case: Arrays) -> Arrays:
        given = iter(case)
        return [held[name] if name in held else next(given) for name in oracle.input_names]

    run, results = oracle.start([array.shape for array in with_states(cases[0])]), []
    for case in cases:
        outputs = list(zip(oracle.output_names, run(with_states(case)), strict=True))
        held = {name: dict(outputs)[output] for name, output in states.items()}
        results.append([output for name, output in outputs if name not in states.values()])
    return results


def unsaturated(outputs: Arrays) -> int:
    """How many values would show an error: those that are finite, and not at an end of their type."""

    def is_telling(output: np.ndarray) -> np.ndarray:
        if output.dtype.kind in "iu":
            return (output > np.iinfo(output.dtype).min) & (output < np.iinfo(output.dtype).max)
        return np.isfinite(output) & (output != 0)

    return sum(int(is_telling(output).sum()) for output in outputs)


def given_case(path: Path, names: list[str], inputs: list[Port]) -> Arrays:
    try:
        loaded = np.load(path)
    except (OSError, ValueError, EOFError) as error:
        sys.exit(f"{path} cannot be read as an .npy or .npz file: {error}")
    by_name = dict.fromkeys(names[:1], loaded) if isinstance(loaded, np.ndarray) else loaded
    for name, port in zip(names, inputs, strict=True):
        if name not in by_name or (by_name[name].dtype, by_name[name].shape) != (port.dtype, port.shape):
            sys.exit(f"{path} has no {port.dtype} {list(port.shape)} for the input {name!r}")
    return [by_name[name] for name in names]


def cases_file(cases: list[Arrays], expected: list[Arrays]) -> bytes:
    def word(number: int) -> bytes:
        return number.to_bytes(4, "little")

    parts = [word(len(cases))]
    for inputs, outputs in zip(cases, expected, strict=True):
        parts += [word(array.nbytes) + array.tobytes() + bytes(-array.nbytes % 4) for array in inputs]
        parts += [word(array.nbytes) for array in outputs]
    return b"".join(parts)


def write_cases(model: Path, folder: Path, options: list[str], inputs_file: str) -> None:
    state_parser = argparse.ArgumentParser()
    state_parser.add_argument("--state", action="append", default=[], type=lambda text: text.split("=", 1))
    states = dict(state_parser.parse_known_args(options)[0].state)
    header, oracle = (folder / "model.h").read_text(), oracle_for(model)
    inputs, zeros = (
        ports(header, "input"),
        [np.zeros(port.shape, port.dtype) for port in ports(header, "state")],
    )
    if inputs_file:
        cases = [
            given_case(Path(inputs_file), [name for name in oracle.input_names if name not in states], inputs)
        ]
    else:
        rng = np.random.default_rng(1)
        tried = [[random_input(port, spread, rng) for port in inputs] for spread in SPREADS * 3]
        scores = [unsaturated(outputs) for outputs in expected_outputs(oracle, tried, states, zeros)]
        cases = [tried[at] for at in np.argsort(np.negative(scores), kind="stable")[:CASES]]
    expected = expected_outputs(oracle, cases, states, zeros)
    if not any(map(unsaturated, expected)):
        print(
            "Every output is saturated, so the check says little. INPUTS=FILE gives other inputs.",
            file=sys.stderr,
        )

    (folder / "cases.bin").write_bytes(cases_file(cases, expected))
    steps = [
        step
        for name, step in zip(oracle.output_names, oracle.steps, strict=True)
        if name not in states.values()
    ]
    outputs = [output for case in expected for output in case]
    np.savez(
        folder / "expected.npz",
        *outputs,
        oracle=oracle.name,
        steps=steps * len(cases),
        tolerance=oracle.tolerance,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the `tensor` command")
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--options", default="", help="more options of `tensor compile`")
    parser.add_argument("--inputs", default="", help="an .npy or .npz file, in place of random inputs")
    given = parser.parse_args()
    options = shlex.split(given.options)
    compile_model = [
        given.command,
        "compile",
        "--name",
        "model",
        "--out",
        given.folder,
        *options,
        "--",
        given.model,
    ]
    if subprocess.run(compile_model, stdout=subprocess.DEVNULL, check=False).returncode:
        sys.exit(1)

    try:
        write_cases(given.model, given.folder, options, given.inputs)
    # ONNX Runtime's errors have no narrower base.
    except Exception as error:  # noqa: BLE001
        sys.exit(
            f"The model is compiled, but its own runtime does not run it, so it cannot be checked: {error}"
        )


if __name__ == "__main__":
    main()
