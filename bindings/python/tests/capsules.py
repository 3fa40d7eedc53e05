"""DLPack's structs through ctypes, to make the capsules that no library does."""

import ctypes as c

import numpy as np


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.c_void_p),
        ("strides", c.c_void_p),
        ("byte_offset", c.c_uint64),
    )


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Managed(c.Structure):
    _fields_ = (("tensor", Tensor), ("context", c.c_void_p), ("deleter", Deleter))


def _api(name, result, *arguments):
    return c.PYFUNCTYPE(result, *arguments)((name, c.pythonapi))


_new = _api("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
_pointer = _api("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
_rename = _api("PyCapsule_SetName", c.c_int, c.py_object, c.c_char_p)
NAME, USED = b"dltensor", b"used_dltensor"
# What capsules point to, for as long as any may be read.
_kept = []


def consume(capsule):
    """The struct of a legacy capsule, whose deleter is now the caller's to call."""
    address = _pointer(capsule, NAME)
    _rename(capsule, USED)
    return Managed.from_address(address)


class Producer:
    """float32 by the oldest protocol: no version, and no strides unless they are given."""

    def __init__(self, data, shape, strides=None, device=(1, 0), **fields):
        self.data, self.shape, self.place = data, shape, device
        self.loans, self.streams = [0], []
        lists = [None if x is None else np.array(x, "int64") for x in (shape, strides)]
        pointers = [None if x is None else x.ctypes.data for x in lists]
        tensor = Tensor(data, device, len(shape), 2, 32, 1, *pointers, 0)
        for name, value in fields.items():
            setattr(tensor, name, value)
        loans = self.loans
        self.managed = Managed(tensor, None, Deleter(lambda _: loans.append(loans.pop() - 1)))
        _kept.append((lists, self.managed))

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, stream=None):
        self.loans[0] += 1
        self.streams.append(stream)
        return _new(c.addressof(self.managed), NAME, None)
