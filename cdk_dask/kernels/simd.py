"""The intersection kernel's innermost loop, in LLVM's portable vector types.

Numba's vectoriser will not keep a row of sums in registers across a loop, and that is where the speed is.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE_BYTES = 256  # eight AVX2 registers of sums


@intrinsic
def add_minima(
    typing_context: Any, sums: Any, row: Any, panel: Any, lines: Any, values: Any, start: Any, stop: Any
) -> Any:
    """`sums[row] += sum over k in range(start, stop) of minimum(values[k], panel[lines[k]])`.

    `panel` is C-ordered, `LINE_BYTES` wide and of `values`' type, in which the inner sum is taken.
    `sums` is float32 and has as many columns.
    """
    is_float = isinstance(values.dtype, types.Float)
    lanes = LINE_BYTES * 8 // values.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def data(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, arguments[position]).data

        def line_at(base: Any, index: Any, kind: Any) -> Any:
            return builder.gep(builder.bitcast(base, kind.as_pointer()), [index])

        line = ir.VectorType(context.get_data_type(values.dtype), lanes)
        floats = ir.VectorType(ir.FloatType(), lanes)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
        total = cgutils.alloca_once_value(builder, ir.Constant(line, None))
        panel_data, lines_data, values_data = data(2), data(3), data(4)
        with cgutils.for_range(builder, arguments[6], start=arguments[5]) as loop:
            index = builder.zext(builder.load(builder.gep(lines_data, [loop.index])), cgutils.intp_t)
            value = builder.load(builder.gep(values_data, [loop.index]))
            x = builder.insert_element(ir.Constant(line, None), value, cgutils.int32_t(0))
            x = builder.shuffle_vector(x, x, first_lane)
            y = builder.load(line_at(panel_data, index, line), align=1)
            less = builder.fcmp_ordered("<", x, y) if is_float else builder.icmp_unsigned("<", x, y)
            add = builder.fadd if is_float else builder.add
            builder.store(add(builder.load(total), builder.select(less, x, y)), total)
        result = builder.load(total) if is_float else builder.uitofp(builder.load(total), floats)
        target = line_at(data(0), arguments[1], floats)
        builder.store(builder.fadd(builder.load(target, align=1), result), target, align=1)

    return types.void(sums, types.intp, panel, lines, values, types.intp, types.intp), generate
