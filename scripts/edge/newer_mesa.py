#!/usr/bin/env python3
"""Usage: newer_mesa.py PROGRAM [ARGUMENT...]

Runs a program with one OpenCL device: the CPU, under the rusticl and llvmpipe of Debian sid. That executes
f16 arithmetic, 8-bit dot products, subgroups and images. The program's children do not get the device.
"""

import os
import shutil
import sys

from packages import MESA, Failure

ENVIRONMENT = {
    "OCL_ICD_VENDORS": "libRusticlOpenCL.so.1",
    "RUSTICL_ENABLE": "llvmpipe",
    "TENSOR_DEVICE": "rusticl",
}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        if not (program := shutil.which(sys.argv[1])):
            raise Failure(f"there is no program {sys.argv[1]}")
        command = [*MESA.launcher(), program, *sys.argv[2:]]
    except Failure as failure:
        sys.exit(f"newer_mesa.py: {failure}")
    os.execve(command[0], command, os.environ | ENVIRONMENT)
