"""Builds the programs that the docs show."""

import subprocess

from binding import BUILD, ROOT


def built(source, text):
    """The program that C or C++ makes, once it is saved as `source`."""
    source.write_text(text)
    compiler = ["cc", "-std=c99"] if source.suffix == ".c" else ["c++", "-std=c++17"]
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{ROOT}/include", f"-Wl,-rpath,{BUILD}"]
    program = source.with_suffix("")
    subprocess.run([*compiler, *flags, source, BUILD / "libtensor.so", "-o", program], check=True)
    return program
