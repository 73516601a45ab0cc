"""Writes small GraphDefs by hand, for the graphs that TensorFlow's own API does not make."""

import struct

import numpy as np

TYPES = {"float32": 1, "float64": 2, "int32": 3, "string": 7, "int64": 9, "bool": 10, "resource": 20}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, float):
        return varint(number * 8 + 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    payload = value.encode() if isinstance(value, str) else value
    return varint(number * 8 + 2) + varint(len(payload)) + payload


def entries(number, mapping):
    return b"".join(field(number, field(1, key) + field(2, value)) for key, value in mapping.items())


def dims(sizes):
    return b"".join(field(2, field(1, size)) for size in sizes)


# Each of these is an attribute's value.


def dtype(name):
    return field(6, TYPES[name])


def dtypes(*names):
    return field(1, b"".join(map(dtype, names)))


def shape(*sizes):
    return field(7, dims(sizes))


def stands_for(attribute):
    return field(9, attribute)


def function_name(name, **attrs):
    return field(10, field(1, name) + entries(2, attrs))


def node(name, op, *inputs, **attrs):
    plain = {int: 3, bool: 5, float: 4, str: 2}
    values = {
        key: field(plain[type(value)], value) if type(value) in plain else value
        for key, value in attrs.items()
    }
    return field(1, name) + field(2, op) + b"".join(field(3, each) for each in inputs) + entries(5, values)


def placeholder(name, *sizes, of="float32"):
    return node(name, "Placeholder", dtype=dtype(of), shape=shape(*sizes))


def constant(name, value, *controls, of="float32"):
    array = np.asarray(value, of)
    tensor = field(1, TYPES[of]) + field(2, dims(array.shape)) + field(4, array.tobytes())
    return node(name, "Const", *controls, dtype=dtype(of), value=field(8, tensor))


def function(name, inputs, results, *nodes, defaults=None):
    """All arguments have the type T. `results` has the tensor for each output."""
    signature = field(1, name)
    for number, names in ((2, inputs), (3, results)):
        signature += b"".join(field(number, field(1, each) + field(4, "T")) for each in names)
    signature += b"".join(
        field(4, field(1, key) + field(3, value)) for key, value in (defaults or {}).items()
    )
    return field(1, signature) + b"".join(field(3, each) for each in nodes) + entries(4, results)


def graph(*nodes, functions=(), producer=1000):
    library = field(2, b"".join(field(1, each) for each in functions))
    return b"".join(field(1, each) for each in nodes) + library + field(4, field(1, producer))
