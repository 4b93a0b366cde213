"""Compiles the kernels of models for edge GPUs, and prints static counts. docs/edge-gpus.md explains them."""

import argparse
import os
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import tables
import workloads
from capture import Capture, Kernel
from compilers import BuildFailure, Compiler
from gpus import GPUS, Gpu
from packages import Failure

OUTPUT = workloads.BUILD / "edge"
PAGE = workloads.ROOT / "docs/edge-gpus.md"
CAUTION = "These are static counts from Mesa's and Intel's compilers, not timings. Nothing ran on a GPU."


def kernels_of_file(path: Path, options: str, gpu: Gpu, compiler: Compiler) -> list[Kernel]:
    source = path.read_text()
    try:
        kernels = [Kernel(source, options, entry) for entry in compiler.compile(source, options)]
    except BuildFailure as failure:
        return [Kernel(source, options, path.name, failure=str(failure))]
    for kernel in kernels:
        kernel.compile(gpu, compiler)
    return kernels


def show(name: str, title: str, kernels: list[Kernel]) -> None:
    """Prints the table, and leaves the sources and the listings to be read."""
    folder = OUTPUT / name
    folder.mkdir(parents=True, exist_ok=True)
    for kernel in kernels:
        (folder / f"{kernel.program}.cl").write_text(kernel.source)
        listing = kernel.compiled.listing if kernel.compiled else kernel.failure
        (folder / f"{kernel.program}-{kernel.entry}.txt").write_text(listing)
    failures = [f"{k.name} {k.program} did not build: {k.failure}\n" for k in kernels if k.failure]
    heading = f"## {GPUS[name].title}: {title}\n"
    print("\n".join([heading, tables.kernel_table(kernels), "", *failures]), flush=True)


def measure(
    name: str, commands: dict[str, list[str]], options: argparse.Namespace
) -> tuple[str, tables.Results]:
    gpu, results = GPUS[name], {}
    with closing(gpu.compiler()) as compiler:
        for path in options.files:
            results[str(path)] = kernels_of_file(path, options.build_options, gpu, compiler)
            show(name, str(path), results[str(path)])
        for title, command in commands.items():
            results[title] = Capture(gpu, compiler, options.kernels).run(command)
            show(name, title, results[title])
        return compiler.title, results


def publish(block: str, text: str) -> None:
    place = rf"(?s)(?<=<!-- {re.escape(block)} -->\n).*?(?=<!-- end -->)"
    page, count = re.subn(place, lambda _: text + "\n", PAGE.read_text(), count=1)
    if not count:
        raise Failure(f"{PAGE} has no table called '{block}'")
    PAGE.write_text(page)


def parse() -> argparse.Namespace:
    def pattern(text: str) -> str:
        try:
            return re.compile(text).pattern
        except re.error as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    def gpus(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(GPUS):
            raise argparse.ArgumentTypeError(f"there is no {min(unknown)}; there are {', '.join(GPUS)}")
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE.cl", help="compile these, and no models")
    add("--gpus", type=gpus, default=list(GPUS), help=f"default: {','.join(GPUS)}")
    add("--only", type=pattern, default="", metavar="REGEX", help="the models, by title; default: all")
    add("--kernels", type=pattern, default="", metavar="REGEX", help="the kernels, by name; default: all")
    add("--precision", help="passed to `tensor run`")
    add("--run-options", type=shlex.split, default=[], metavar="OPTIONS", help="more for `tensor run`")
    add("--command", type=shlex.split, help="any program that opens an OpenCL device, and no models")
    add("--build-options", default="-cl-std=CL1.2 -w", metavar="OPTIONS", help="for FILE.cl")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many GPUs at once")
    add("--publish", metavar="TABLE", help="put the summary into docs/edge-gpus.md, as this table")
    return parser.parse_args()


def main() -> None:
    options = parse()
    run_options = options.run_options + (["--precision", options.precision] if options.precision else [])
    commands = {shlex.join(options.command): options.command} if options.command else {}
    if not commands and not options.files:
        commands = workloads.commands(options.only, run_options)
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        measured = pool.map(lambda name: measure(name, commands, options), options.gpus)
        titled = {GPUS[name].title: one for name, one in zip(options.gpus, measured, strict=True)}
    results = {title: one for title, (_, one) in titled.items()}
    summary = tables.summary_table(results, {title: compiler for title, (compiler, _) in titled.items()})
    print(f"## Summary\n\n{summary}\n\n{CAUTION}\nThe sources and the listings are in {OUTPUT}.")
    if any(kernel.failure for one in results.values() for kernels in one.values() for kernel in kernels):
        raise Failure("some kernels did not build")
    if options.publish:
        publish(options.publish, summary)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as failure:
        sys.exit(f"edge-report: {failure}")
