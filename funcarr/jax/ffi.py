"""The structs of XLA's stable C interface, `xla/ffi/api/c_api.h`, as far as funcarr reads them."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

METADATA, INTERNAL_ERROR = 1, 13
VERSION = 0, 3  # of the interface. XLA takes handlers that are built for an older one
DATA_OF_BUFFER, VALUE_OF_SCALAR = 24, 8


def _struct(*fields: tuple[str, Any]) -> type[Structure]:
    return type("Struct", (Structure,), {"_fields_": [("struct_size", c_size_t), *fields]})


_NEXT = "extension", c_void_p
Version = _struct(_NEXT, ("major", c_int), ("minor", c_int))
_Metadata = _struct(("version", Version))
_Extension = _struct(("type", c_int), _NEXT, ("metadata", POINTER(_Metadata)))
ErrorArguments = _struct(_NEXT, ("message", c_char_p), ("code", c_int))
_CreateError = ctypes.CFUNCTYPE(c_void_p, POINTER(ErrorArguments))
Api = _struct(_NEXT, ("version", Version), ("internal", c_void_p), ("create_error", _CreateError))
_COUNT = ("size", c_int64), ("types", c_void_p)
Buffers = _struct(_NEXT, *_COUNT, ("items", POINTER(c_int64)))
Attributes = _struct(_NEXT, *_COUNT, ("names", c_void_p), ("items", POINTER(c_int64)))
CallFrame = _struct(
    ("extension", POINTER(_Extension)),
    ("api", POINTER(Api)),
    ("context", c_void_p),
    ("stage", c_int),
    ("arguments", Buffers),
    ("results", Buffers),
    ("attributes", Attributes),
)


def error_arguments(message: str) -> Structure:
    text = message.encode(errors="replace")
    return ErrorArguments(ctypes.sizeof(ErrorArguments), None, text, INTERNAL_ERROR)
