"""The GPUs: the compiler of each, how its listings are read, and what its driver is taken to report."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field

import assembly
from compilers import Answers, Compiler, Intel, Mesa
from packages import MESA, MESA_FOR_ARM

LOCAL_MEM_TYPE, ON_THE_CHIP = 0x1022, 1
XE_WORK_GROUP = 512


@dataclass(frozen=True)
class Gpu:
    title: str
    compiler: Callable[[], Compiler]
    read: Callable[[str], assembly.Figures]
    # These replace the compiler's own.
    answers: Answers = field(default_factory=dict)


def word(value: int) -> bytes:
    return struct.pack("I", value)


def wide(*values: int) -> bytes:
    return struct.pack(f"{len(values)}Q", *values)


def text(value: str) -> bytes:
    return value.encode() + b"\0"


def mali(number: str) -> Callable[[], Compiler]:
    return lambda: Mesa(MESA_FOR_ARM, "panfrost", PAN_GPU_ID=number, BIFROST_MESA_DEBUG="shaderdb,shaders")


def adreno(number: str) -> dict[str, Gpu]:
    """Mesa reports no dedicated local memory, and Qualcomm's driver does, so they get different kernels."""

    def compiler() -> Compiler:
        return Mesa(
            MESA, "freedreno", FD_GPU_ID=number, IR3_SHADER_DEBUG="cs,nocache", FD_MESA_DEBUG="serialc"
        )

    dedicated = {LOCAL_MEM_TYPE: word(ON_THE_CHIP)}
    return {
        f"a{number}": Gpu(f"Adreno {number}", compiler, assembly.adreno),
        f"a{number}-local": Gpu(f"Adreno {number}, local memory", compiler, assembly.adreno, dedicated),
    }


# ocloc has no device to ask. This is a Tiger Lake with 96 execution units.
XE_LP: Answers = {
    0x1000: wide(4),  # TYPE: a GPU
    0x1001: word(0x8086),  # VENDOR_ID
    0x1002: word(96),  # MAX_COMPUTE_UNITS
    0x1004: wide(XE_WORK_GROUP),  # MAX_WORK_GROUP_SIZE
    0x1005: wide(*[XE_WORK_GROUP] * 3),  # MAX_WORK_ITEM_SIZES
    0x100C: word(1300),  # MAX_CLOCK_FREQUENCY
    0x100D: word(64),  # ADDRESS_BITS
    0x1010: wide(1 << 31),  # MAX_MEM_ALLOC_SIZE
    0x1016: word(1),  # IMAGE_SUPPORT
    0x1017: wide(2048),  # MAX_PARAMETER_SIZE
    0x1019: word(1024),  # MEM_BASE_ADDR_ALIGN
    0x101B: wide(0xBF),  # SINGLE_FP_CONFIG: with FMA and exact division
    0x101E: wide(1 << 20),  # GLOBAL_MEM_CACHE_SIZE
    0x101F: wide(1 << 33),  # GLOBAL_MEM_SIZE
    0x1020: wide(1 << 31),  # MAX_CONSTANT_BUFFER_SIZE
    LOCAL_MEM_TYPE: word(ON_THE_CHIP),
    0x1023: wide(1 << 16),  # LOCAL_MEM_SIZE
    0x1026: word(1),  # ENDIAN_LITTLE
    0x1027: word(1),  # AVAILABLE
    0x1028: word(1),  # COMPILER_AVAILABLE
    0x102B: text("Intel(R) Iris(R) Xe Graphics"),  # NAME
    0x102C: text("Intel(R) Corporation"),  # VENDOR
    0x102D: text("22.43"),  # DRIVER_VERSION
    0x102E: text("FULL_PROFILE"),  # PROFILE
    0x102F: text("OpenCL 3.0 NEO"),  # VERSION
    0x1030: text(
        "cl_khr_byte_addressable_store cl_khr_fp16 cl_khr_subgroups cl_intel_subgroups"
    ),  # EXTENSIONS
    0x1033: wide(0x3F),  # HALF_FP_CONFIG
    0x1035: word(1),  # HOST_UNIFIED_MEMORY
    0x103A: word(1),  # NATIVE_VECTOR_WIDTH_FLOAT
    0x103D: text("OpenCL C 1.2"),  # OPENCL_C_VERSION
    0x1040: wide(1 << 27),  # IMAGE_MAX_BUFFER_SIZE
    0x105C: word(64),  # MAX_NUM_SUB_GROUPS
}

GPUS = {
    "g52": Gpu("Mali-G52", mali("7212"), assembly.bifrost),
    "g610": Gpu("Mali-G610", mali("a867"), assembly.valhall),
    **adreno("660"),
    **adreno("750"),
    "xe": Gpu("Intel Xe-LP", lambda: Intel("tgllp", XE_WORK_GROUP), assembly.intel, XE_LP),
}
