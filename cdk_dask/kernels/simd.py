"""The innermost loops of the intersection kernel and its tables, in LLVM's portable vector types.

Numba's vectoriser will not keep a row of sums in registers across a loop, and that is where the speed is.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic

_CHOSEN = vars(config)["CPU_FEATURES"]  # Numba compiles for these, and files its cache by them
_HOST = binding.get_host_cpu_features().flatten() if vars(config)["ENABLE_AVX"] else ""
_FEATURES = set((_HOST if _CHOSEN is None else _CHOSEN).split(","))
LINE_BYTES = 256  # eight AVX2 registers of sums
# Or eight of AVX-512, on the processors whose first-level cache holds such a panel. The sums are the same.
PANEL_BYTES = 2 * LINE_BYTES if {"+avx512bw", "+avxvnni"} <= _FEATURES else LINE_BYTES
SQUARE_BYTES = 16  # a row of the squares that are transposed in registers
intrinsic: Any = numba_intrinsic  # its callers leave out the first argument, which mypy cannot know
_AHEAD = 4  # rows that are fetched before they are needed


@intrinsic
def add_minima(typing_context: Any, sums: Any, panel: Any, rows: Any, row: Any, first: Any, mask: Any) -> Any:
    """`sums[row] += minimum(rows[row, first + d], panel[d])` for each bit `d` of `mask`, which is not 0.

    The arrays are C-ordered and of one type, and `sums` and `panel` are `PANEL_BYTES` wide.
    """
    is_float = isinstance(rows.dtype, types.Float)
    lanes = PANEL_BYTES * 8 // rows.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, panel, rows = (_array(context, builder, signature, arguments, n) for n in range(3))
        row, first, mask = arguments[3:]
        line = ir.VectorType(rows.data.type.pointee, lanes)
        add = builder.fadd if is_float else builder.add
        zeros = ir.Constant(line, None)
        values = _at(builder, rows, row, first)
        coming = builder.bitcast(
            _at(builder, rows, builder.add(row, row.type(_AHEAD)), first), cgutils.voidptr_t
        )
        for offset in range(0, 8 * signature.args[2].dtype.bitwidth + 1, 64):
            _prefetch(builder, builder.gep(coming, [row.type(offset)]))

        entry, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        bits, total = builder.phi(mask.type), builder.phi(line)
        index = builder.cttz(bits, cgutils.true_bit)
        x = _repeated(builder, builder.load(builder.gep(values, [index])), line)
        y = builder.load(builder.gep(builder.bitcast(panel.data, line.as_pointer()), [index]), align=1)
        less = builder.fcmp_ordered("<", x, y) if is_float else builder.icmp_unsigned("<", x, y)
        added = add(total, builder.select(less, x, y))
        left = builder.and_(bits, builder.sub(bits, mask.type(1)))
        for phi, at_entry, again in ((bits, mask, left), (total, zeros, added)):
            phi.add_incoming(at_entry, entry)
            phi.add_incoming(again, loop)
        builder.cbranch(builder.icmp_unsigned("!=", left, mask.type(0)), loop, after)

        builder.position_at_end(after)
        target = builder.gep(builder.bitcast(sums.data, line.as_pointer()), [row])
        builder.store(add(builder.load(target, align=1), added), target, align=1)

    return types.void(sums, panel, rows, types.intp, types.intp, types.uint64), generate


@intrinsic
def add_between(
    typing_context: Any,
    sums: Any,
    row: Any,
    table: Any,
    column: Any,
    lines: Any,
    weights: Any,
    mask: Any,
    unit: Any,
) -> Any:
    """For each bit `n` of `mask`, which is not 0: `sums[row] += unit *` a mix of two rows of `table`.

    They are row `lines[n]` and the next, times the pair `weights[n]`. `sums` is float32 and `LINE_BYTES`
    wide, and as many columns of `table` are read from `column` on. The arrays are C-ordered. `lines` is
    int32, and `table` and `weights` are both float32, or both int16 with a total that fits 32 bits.
    """
    is_float, lanes = isinstance(table.dtype, types.Float), LINE_BYTES // 4
    # Integers are paired in the order that suits the processor, and their sums are put back at the end.
    order = [lane & ~12 | (lane & 4) << 1 | (lane & 8) >> 1 for lane in range(lanes)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, table, lines, weights = (
            _array(context, builder, signature, arguments, n) for n in (0, 2, 4, 5)
        )
        row, column, mask, unit = (arguments[n] for n in (1, 3, 6, 7))
        line, stored = (ir.VectorType(array.data.type.pointee, lanes) for array in (sums, table))
        summed = line if is_float else ir.VectorType(cgutils.int32_t, lanes)

        entry, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        bits, total = builder.phi(mask.type), builder.phi(summed)
        n = builder.cttz(bits, cgutils.true_bit)
        lower, added = builder.zext(builder.load(builder.gep(lines.data, [n])), n.type), total
        starts = (_at(builder, table, builder.add(lower, n.type(step)), column) for step in range(2))
        rows = [builder.load(builder.bitcast(start, stored.as_pointer()), align=1) for start in starts]
        pair = [_at(builder, weights, n, n.type(step)) for step in range(2)]
        if is_float:
            for values, weight in zip(rows, pair, strict=True):
                weighted = builder.fmul(
                    values, _repeated(builder, builder.load(weight), line), flags=["contract"]
                )
                added = builder.fadd(added, weighted, flags=["contract"])
        else:  # LLVM makes one instruction of multiplying pairs of int16 and adding each pair
            both = _repeated(
                builder, builder.load(builder.bitcast(pair[0], cgutils.int32_t.as_pointer()), align=1), summed
            )
            zipped = builder.shuffle_vector(
                *rows, _numbers([at + side for at in order for side in (0, lanes)])
            )
            wide = ir.VectorType(cgutils.int32_t, 2 * lanes)
            products = builder.mul(
                *(builder.sext(builder.bitcast(each, zipped.type), wide) for each in (zipped, both))
            )
            halves = (
                builder.shuffle_vector(products, products, _numbers(range(k, 2 * lanes, 2))) for k in range(2)
            )
            added = builder.add(total, builder.add(*halves))
        left = builder.and_(bits, builder.sub(bits, mask.type(1)))
        for phi, at_entry, again in ((bits, mask, left), (total, ir.Constant(summed, None), added)):
            phi.add_incoming(at_entry, entry)
            phi.add_incoming(again, loop)
        builder.cbranch(builder.icmp_unsigned("!=", left, mask.type(0)), loop, after)

        builder.position_at_end(after)
        if not is_float:
            added = builder.sitofp(builder.shuffle_vector(added, added, _numbers(order)), line)
        target = builder.gep(builder.bitcast(sums.data, line.as_pointer()), [row])
        scaled = builder.fmul(added, _repeated(builder, unit, line))
        builder.store(builder.fadd(builder.load(target, align=1), scaled), target, align=1)

    return types.void(
        sums, types.intp, table, types.intp, lines, weights, types.uint64, types.float32
    ), generate


@intrinsic
def transpose_square(
    typing_context: Any, target: Any, line: Any, lane: Any, source: Any, row: Any, bin: Any
) -> Any:
    """`target[line + d, lane + j] = source[row + j, bin + d]` over a square `SQUARE_BYTES` wide."""
    side = SQUARE_BYTES * 8 // source.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def rows_at(position: int) -> list[Any]:
            array, (top, left) = (
                _array(context, builder, signature, arguments, position),
                arguments[position + 1 : position + 3],
            )
            kind = ir.VectorType(array.data.type.pointee, side).as_pointer()
            return [
                builder.bitcast(_at(builder, array, builder.add(top, top.type(n)), left), kind)
                for n in range(side)
            ]

        rows = [builder.load(pointer, align=1) for pointer in rows_at(3)]
        # Interleaving the upper half's rows with the lower half's, log2(side) times, transposes.
        zipped = [n // 2 + n % 2 * side for n in range(2 * side)]
        halves = [_numbers(zipped[:side]), _numbers(zipped[side:])]
        for _ in range(side.bit_length() - 1):
            pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
            rows = [builder.shuffle_vector(upper, lower, half) for upper, lower in pairs for half in halves]
        for values, pointer in zip(rows, rows_at(0), strict=True):
            builder.store(values, pointer, align=1)

    return types.void(target, types.intp, types.intp, source, types.intp, types.intp), generate


def _array(context: Any, builder: Any, signature: Any, arguments: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, arguments[position])


def _at(builder: Any, array: Any, row: Any, column: Any) -> Any:
    return builder.gep(
        array.data, [builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)]
    )


def _numbers(values: Any) -> Any:
    return ir.Constant(ir.VectorType(cgutils.int32_t, len(values)), list(values))


def _repeated(builder: Any, value: Any, line: Any) -> Any:
    first = builder.insert_element(ir.Constant(line, None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(cgutils.int32_t, line.count), None))


def _prefetch(builder: Any, address: Any) -> None:
    """A hint, which is harmless past an array's end."""
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])
