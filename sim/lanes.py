"""Eight numbers as one value inside a kernel, so that plain arithmetic compiles to vector instructions.

Operators, `min`, `max` and `math.sqrt` work lane by lane, and a plain number beside lanes takes their type. Only
exactly rounded operations are offered: processors differ in speed, never in results. Nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.datamodel.registry import register_default
from numba.core.extending import lower_builtin, type_callable

WIDTH = 8
type Lanes = Any  # exists only in compiled code
_I32 = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_default(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def _define(function: Any, result: Callable[..., Any], emit: Callable[..., Any], *matches: tuple[Any, ...]) -> None:
    """Teach numba a function: `result` maps argument types to its type, and `emit` writes its LLVM code."""
    type_callable(function)(lambda _: result)
    for match in matches or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *match)(emit)


def _primitive(result: Callable[..., Any], emit: Callable[..., Any]) -> Callable[..., Lanes]:
    def compiled_only(*_: Any) -> Lanes:
        raise TypeError("lanes exist only inside a kernel")

    _define(compiled_only, result, emit)
    return compiled_only


def _common(*kinds: Any) -> LanesType | None:
    """The one lanes type among some operands. Lanes of two types never mix silently."""
    found = {kind for kind in kinds if isinstance(kind, LanesType)}
    return found.pop() if len(found) == 1 else None


def _spread(context: Any, builder: Any, kinds: Any, values: Any, common: Any) -> list[Any]:
    def spread(kind: Any, value: Any) -> Any:
        empty = ir.Constant(context.get_value_type(common), None)
        first = builder.insert_element(empty, context.cast(builder, value, kind, common.dtype), _I32(0))
        return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, WIDTH), None))

    return [value if kind == common else spread(kind, value) for kind, value in zip(kinds, values, strict=True)]


def _lanewise(body: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common: Any = _common(*signature.args)
        return body(builder, common.dtype, *_spread(context, builder, signature.args, values, common))

    return emit


def _instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, dtype, *xs: getattr(builder, on_floats if dtype in types.real_domain else on_integers)(*xs)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: (builder.fcmp_ordered if dtype in types.real_domain else builder.icmp_signed)(
        sign, a, b
    )


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_comparison(sign)(builder, dtype, a, b), a, b)


def _llvm(name: str) -> Callable[..., Any]:
    def body(builder: Any, dtype: Any, *xs: Any) -> Any:
        shape = ir.FunctionType(xs[0].type, [x.type for x in xs])
        full_name = f"llvm.{name}.v{WIDTH}f{dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, full_name), xs)

    return body


_PAIRS = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]
for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "lshr"),
}.items():
    for _function in getattr(operator, f"__{_name}__"), getattr(operator, f"i{_name}"):
        _define(_function, lambda a, b: _common(a, b), _lanewise(_instruction(*_instructions)), *_PAIRS)
for _function, _sign in {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}.items():
    _define(_function, lambda a, b: _common(a, b) and LanesType(types.boolean), _lanewise(_comparison(_sign)), *_PAIRS)
for _function, _sign in {min: "<", max: ">"}.items():
    _define(_function, lambda a, b: _common(a, b), _lanewise(_choice(_sign)), *_PAIRS)
_define(math.sqrt, lambda x: _common(x), _lanewise(_llvm("sqrt")), (LanesType,))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """A pointer to the lanes that start at an index. Missing trailing indices are 0."""
    index = [*index, *[cgutils.intp_t(0)] * (kind.ndim - len(index))]
    first = cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), index)
    return builder.bitcast(first, context.get_value_type(LanesType(kind.dtype)).as_pointer())


def _index(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    kinds, values = (kind, cgutils.unpack_tuple(builder, value)) if hasattr(kind, "count") else ([kind], [value])
    return [context.cast(builder, part, of, types.intp) for of, part in zip(kinds, values, strict=True)]


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = _index(context, builder, signature.args[1], values[1])
    return builder.load(_address(context, builder, signature.args[0], values[0], index), align=1)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = _index(context, builder, signature.args[1], values[1])
    builder.store(values[2], _address(context, builder, signature.args[0], values[0], index), align=1)
    return context.get_dummy_value()


def _gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    found = ir.Constant(context.get_value_type(signature.return_type), None)
    places = values[1]
    if listed := len(values) == 3:
        places = builder.gep(context.make_array(signature.args[1])(context, builder, places).data, [values[2]])
    for each in map(_I32, range(WIDTH)):
        place = builder.load(builder.gep(places, [each])) if listed else builder.extract_element(places, each)
        place = builder.zext(place, cgutils.intp_t)
        found = builder.insert_element(found, builder.load(builder.gep(data, [place])), each)
    return found


def _scatter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    for each in map(_I32, range(WIDTH)):
        place = builder.zext(builder.extract_element(values[1], each), cgutils.intp_t)
        builder.store(builder.extract_element(values[2], each), builder.gep(data, [place]))
    return context.get_dummy_value()


def _where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.select(values[0], *_spread(context, builder, signature.args[1:], values[1:], signature.return_type))


def _convert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    source, target = signature.args[0], signature.return_type
    if not isinstance(source, LanesType):
        return _spread(context, builder, [source], values[:1], target)[0]
    wider = target.dtype.bitwidth > source.dtype.bitwidth
    from_float = ("fpext" if wider else "fptrunc") if target.dtype in types.real_domain else "fptosi"
    from_integer = "sitofp" if target.dtype in types.real_domain else "zext" if wider else "trunc"
    return _instruction(from_float, from_integer)(builder, source.dtype, values[0], context.get_value_type(target))


def _contiguous(array: Any) -> LanesType | None:
    return LanesType(array.dtype) if array.layout == "C" else None


fma = _primitive(lambda a, b, c: _common(a, b, c), _lanewise(_llvm("fma")))
"""`fma(a, b, c)`: a * b + c, rounded once."""
load = _primitive(lambda array, index: _contiguous(array), _load)
"""`load(array, index)`: the lanes that start at an index or a tuple of them."""
store = _primitive(lambda array, index, x: types.none if x == _contiguous(array) else None, _store)
"""`store(array, index, lanes)`: the reverse of `load`."""
gather = _primitive(lambda array, places, at=None: _contiguous(array), _gather)
"""`gather(array, lanes)`: the element at each lane's flat index. `gather(array, places, at)` loads the indices too."""
scatter = _primitive(lambda array, places, x: types.none if x == _contiguous(array) else None, _scatter)
"""`scatter(array, places, lanes)`: the reverse of `gather`."""
lane = _primitive(lambda x, n: types.uint32, lambda context, builder, signature, xs: builder.extract_element(*xs))
"""`lane(x, n)`: one lane of int32s, unsigned, which spares numba's test for a negative index."""
any_lane = _primitive(
    lambda mask: types.boolean,
    lambda context, builder, signature, xs: cgutils.is_not_null(builder, builder.bitcast(xs[0], ir.IntType(WIDTH))),
)
"""`any_lane(mask)`: whether any lane is true."""
where = _primitive(lambda mask, a, b: _common(a, b) or LanesType(types.float32), _where)
"""`where(mask, a, b)`: as in NumPy. Two plain numbers give float32."""
lanes = _primitive(lambda x, dtype: LanesType(dtype.instance_type), _convert)
"""`lanes(x, dtype)`: lanes converted to a type, or a plain number in every lane."""
bits_as = _primitive(
    lambda x, dtype: LanesType(dtype.instance_type),
    lambda context, builder, signature, xs: builder.bitcast(xs[0], context.get_value_type(signature.return_type)),
)
"""`bits_as(lanes, dtype)`: the same bits, read as another type of that size."""
