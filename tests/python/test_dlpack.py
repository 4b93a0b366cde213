"""Exchanges with NumPy's own `from_dlpack` and `__dlpack__`."""

import ctypes
import sys

import numpy as np
import pytest
from binding import NEW, TensorError
from values import NUMPY

CAPSULE, USED_CAPSULE = b"dltensor_versioned", b"used_dltensor_versioned"
TYPES = [name for name in NUMPY if name != "bf16"]


def python_api(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
pointer_of = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
rename = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)


class Export:
    """What `np.from_dlpack` takes."""

    def __init__(self, cx, tensor, access):
        self.managed = cx.to_dlpack(tensor, cx.host(), access)

    def __dlpack__(self, **_):
        return new_capsule(self.managed, CAPSULE, None)

    def __dlpack_device__(self):
        return 1, 0


def from_numpy(cx, array):
    capsule = array.__dlpack__(max_version=(1, 0))
    tensor = cx.from_dlpack(pointer_of(capsule, CAPSULE))
    rename(capsule, USED_CAPSULE)
    return tensor


def views_of(array):
    stretched = np.broadcast_to(array[0, :, :1], (2, 3, 5))
    return [
        array,
        array.T,
        array[::-1, 1:, ::-2],
        array[:, None, 1],
        array[1, 2, 3, ...],
        array[:0],
        stretched,
    ]


@pytest.mark.parametrize("name", TYPES)
def test_numpy_arrays_go_in_and_come_out_without_a_copy(cx, name):
    for array in views_of((np.arange(24).reshape(2, 3, 4) % 7).astype(NUMPY[name])):
        x = from_numpy(cx, array)
        np.testing.assert_array_equal(cx.numpy(x), array, strict=True)
        back = np.from_dlpack(Export(cx, x, "read"))
        np.testing.assert_array_equal(back, array, strict=True)
        assert array.size == 0 or (back.ctypes.data == array.ctypes.data and not back.flags.writeable)


def test_results_land_in_numpys_memory_and_its_array_is_let_go_once(cx):
    whole = np.arange(12, dtype=np.float32).reshape(3, 4)
    column = whole[::-1, 1]
    references = sys.getrefcount(column)
    x = from_numpy(cx, column)
    assert sys.getrefcount(column) == references + 1
    cx.mul(x, x, 10.0)
    cx.release(x)
    assert sys.getrefcount(column) == references
    np.testing.assert_array_equal(whole, np.arange(12).reshape(3, 4) * [1, 10, 1, 1])


def test_a_read_only_array_stays_so(cx):
    array = np.ones(3, np.float32)
    array.flags.writeable = False
    x = from_numpy(cx, array)
    with pytest.raises(TensorError, match="read-only"):
        cx.fill(x, 0.0)
    with pytest.raises(TensorError, match="read-only"):
        Export(cx, x, "read_write")


def test_numpy_writes_to_a_result_and_dropping_its_array_ends_the_loan(cx):
    x = cx.mul(NEW, cx.tensor(np.arange(4, dtype=np.float32)), 10.0)
    array = np.from_dlpack(Export(cx, x, "read_write"))
    array[0] = 5
    with pytest.raises(TensorError, match="mapped"):
        cx.mul(NEW, x, 10.0)
    del array
    np.testing.assert_array_equal(cx.numpy(cx.mul(NEW, x, 10.0)), [50, 100, 200, 300])
