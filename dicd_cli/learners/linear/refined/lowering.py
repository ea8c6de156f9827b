"""What numba must know of kernels' arrays, records and bound entries: their types and their code.

An array here is an address and a shape. It takes one or more indices, none negative, or a slice if
it is a vector. numba's own would pass seven words or more, and test each index's sign, which takes
twice as long to compile and slows short loops.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models, register_default
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing import templates

from dicd_cli.learners.linear.refined.kernels import (
    LANES,
    Layout,
    call,
    lane_sum,
    load,
    repeat,
    store,
)

_WORD = ir.IntType(64)
_BOUND = types.UniTuple(types.int64, 2)
_SCALARS = {"int": types.int64, "float": types.float64, "bound": _BOUND}


@cache
def type_of(layout: Layout) -> Any:
    if isinstance(layout, str):
        return _SCALARS[layout]
    name, detail = layout
    if isinstance(detail, int):
        return _Array(numba.from_dtype(np.dtype(name)), detail)
    return _Record(name, detail)


class _Array(types.Type):
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"{dtype}[{ndim}]")

    def at(self, index: Any) -> Any:
        """The type of an element, or of a part."""
        left = self.ndim - (len(index) if isinstance(index, types.BaseTuple) else 1)
        return (
            self if index == types.slice2_type else _Array(self.dtype, left) if left else self.dtype
        )


@register_default(_Array)
class _ArrayModel(models.StructModel):
    def __init__(self, manager: Any, array: _Array) -> None:
        shape = [(f"size{axis}", types.int64) for axis in range(array.ndim)]
        super().__init__(manager, array, [("data", types.CPointer(array.dtype)), *shape])


@templates.infer_global(len)
class _Length(templates.AbstractTemplate):
    def generic(self, arguments: Sequence[Any], _: object) -> Any:
        return types.int64(*arguments) if isinstance(arguments[0], _Array) else None


@lower_builtin(len, _Array)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@templates.infer_global(operator.getitem)
@templates.infer_global(operator.setitem)
class _Item(templates.AbstractTemplate):
    def generic(self, arguments: Sequence[Any], _: object) -> Any:
        array, index, *value = arguments
        if not isinstance(array, _Array):
            return None
        if isinstance(index, types.BaseTuple):
            index = types.UniTuple(types.int64, len(index))
        else:
            index = types.slice2_type if isinstance(index, types.SliceType) else types.int64
        return types.none(array, index, array.at(index)) if value else array.at(index)(array, index)


@lower_builtin(operator.getitem, _Array, types.Any)
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, *shape = _locate(context, builder, signature, values)
    if not shape:
        return context.unpack_value(builder, signature.return_type, address)
    return cgutils.make_anonymous_struct(builder, [address, *shape])


@lower_builtin(operator.setitem, _Array, types.Any, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> None:
    (address,) = _locate(context, builder, signature, values)
    context.pack_value(builder, signature.args[2], values[2], address)


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The address and the shape of `array[index]`."""
    (data, *shape), kind = cgutils.unpack_tuple(builder, values[0]), signature.args[1]
    if kind == types.slice2_type:
        start, stop, _ = cgutils.unpack_tuple(builder, values[1])
        stop = builder.select(builder.icmp_signed("<", stop, shape[0]), stop, shape[0])
        return [builder.gep(data, [start]), builder.sub(stop, start)]
    indices = [values[1]] if kind == types.int64 else cgutils.unpack_tuple(builder, values[1])
    if context.enable_boundscheck:
        for index, size in zip(indices, shape, strict=False):
            cgutils.do_boundscheck(context, builder, index, size)
    offset = indices[0]
    for axis in range(1, len(shape)):
        offset = builder.mul(offset, shape[axis], flags=["nsw"])
        if axis < len(indices):
            offset = builder.add(offset, indices[axis], flags=["nsw"])
    return [builder.gep(data, [offset], inbounds=True), *shape[len(indices) :]]


class _Lanes(types.Type):
    pass


_LANES, _VECTOR = _Lanes("lanes"), _Array(types.float64, 1)
_REGISTER = ir.VectorType(ir.DoubleType(), LANES)


@register_default(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _REGISTER)


def _define(function: Any, signature: Any, code: Callable[..., Any]) -> None:
    """`code` takes the context, the builder and the arguments."""
    template = type("Template", (templates.ConcreteTemplate,), {"cases": [signature]})
    templates.infer_global(function)(template)
    lower_builtin(function, *signature.args)(
        lambda context, builder, _, values: code(context, builder, *values)
    )


def _lanes_at(context: Any, builder: Any, vector: Any, start: Any) -> Any:
    data, size = cgutils.unpack_tuple(builder, vector)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(start, _WORD(LANES - 1)), size)
    return builder.bitcast(builder.gep(data, [start], inbounds=True), _REGISTER.as_pointer())


def _load(context: Any, builder: Any, vector: Any, start: Any) -> Any:
    return builder.load(_lanes_at(context, builder, vector, start), align=8)


def _store(context: Any, builder: Any, vector: Any, start: Any, lanes: Any) -> None:
    builder.store(lanes, _lanes_at(context, builder, vector, start), align=8)


def _repeat(context: Any, builder: Any, value: Any) -> Any:
    first = builder.insert_element(_REGISTER(ir.Undefined), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _lane_sum(context: Any, builder: Any, lanes: Any) -> Any:
    terms = [builder.extract_element(lanes, _WORD(i)) for i in range(LANES)]
    while len(terms) > 1:
        terms = list(map(builder.fadd, terms[::2], terms[1::2]))
    return terms[0]


def _arithmetic(instruction: str, context: Any, builder: Any, left: Any, right: Any) -> Any:
    left = left if left.type == _REGISTER else _repeat(context, builder, left)
    return getattr(builder, instruction)(left, right)


_define(load, _LANES(_VECTOR, types.int64), _load)
_define(store, types.none(_VECTOR, types.int64, _LANES), _store)
_define(repeat, _LANES(types.float64), _repeat)
_define(lane_sum, types.float64(_LANES), _lane_sum)
_define(operator.iadd, _LANES(_LANES, _LANES), partial(_arithmetic, "fadd"))
_define(operator.isub, _LANES(_LANES, _LANES), partial(_arithmetic, "fsub"))
_define(operator.add, _LANES(_LANES, _LANES), partial(_arithmetic, "fadd"))
_define(operator.sub, _LANES(_LANES, _LANES), partial(_arithmetic, "fsub"))
_define(operator.mul, _LANES(_LANES, _LANES), partial(_arithmetic, "fmul"))
_define(operator.mul, _LANES(types.float64, _LANES), partial(_arithmetic, "fmul"))


class _Record(types.Type):
    """The address of a record's words."""

    def __init__(self, name: str, fields: Sequence[tuple[str, Layout]]) -> None:
        self.fields = {field: type_of(layout) for field, layout in fields}
        super().__init__(name)

    @property
    def key(self) -> object:
        return self.name, *self.fields.items()

    def __hash__(self) -> int:
        return hash(self.name)


@register_default(_Record)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, record: _Record) -> None:
        super().__init__(manager, record, _WORD.as_pointer())


@templates.infer_getattr
class _Field(templates.AttributeTemplate):
    key = _Record

    def generic_resolve(self, record: _Record, name: str) -> Any:
        return record.fields.get(name)


@lower_getattr_generic(_Record)
def _field(context: Any, builder: Any, record: _Record, address: Any, name: str) -> Any:
    packers = [context.get_arg_packer([each]) for each in record.fields.values()]
    place, words = list(record.fields).index(name), []
    first = sum(len(each.argument_types) for each in packers[:place])
    for i, kind in enumerate(packers[place].argument_types, first):
        word = builder.load(builder.bitcast(builder.gep(address, [_WORD(i)]), kind.as_pointer()))
        # A record is frozen, so no store to an array makes a loop read it again.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        words.append(word)
    return packers[place].from_arguments(builder, words)[0]


@templates.infer_global(call)
class _Call(templates.AbstractTemplate):
    def generic(self, arguments: Sequence[Any], _: object) -> Any:
        # The callee was compiled for Python's integers, which are whole words.
        words = (types.int64 if isinstance(x, types.Integer) else x for x in arguments)
        return types.float64(*words)


@lower_builtin(call, _BOUND, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, first = cgutils.unpack_tuple(builder, values[0])
    convention, arguments = context.call_conv, (types.int64, *signature.args[1:])
    pointer = convention.get_function_type(types.float64, arguments).as_pointer()
    status, result = convention.call_function(
        builder, builder.inttoptr(address, pointer), types.float64, arguments, (first, *values[1:])
    )
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return result
