"""The table of cases: for each op and dtype, calls and the results that an independent oracle gives them.

The differential harness and the firmware's conformance vectors both come from this table.
"""

from . import attention, boxes, elementwise, fourier, moves, products, quantized, reductions, sampling
from .table import OPS, Case, cases_of

__all__ = [
    "OPS",
    "Case",
    "attention",
    "boxes",
    "cases_of",
    "elementwise",
    "fourier",
    "moves",
    "products",
    "quantized",
    "reductions",
    "sampling",
]
