"""The innermost loops of the intersection kernel and its tables, in LLVM's portable vector types.

Numba's vectoriser will not keep a row of sums in registers across a loop, and that is where the speed is.
"""

from collections.abc import Callable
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
RUN = 64  # bins in a mask
SQUARE_BYTES = 16  # a row of the squares that are transposed in registers
intrinsic: Any = numba_intrinsic  # its callers leave out the first argument, which mypy cannot know
_AHEAD = 4  # rows that are fetched before they are needed


@intrinsic
def bins_above(typing_context: Any, first: Any, second: Any, start: Any) -> Any:
    """Bit `d` says whether `first[start + d] > second[start + d]`, over a `RUN` of two contiguous rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = [_array(context, builder, signature, arguments, n).data for n in range(2)]
        run = ir.VectorType(rows[0].type.pointee, RUN).as_pointer()
        x, y = (builder.load(builder.bitcast(builder.gep(r, [arguments[2]]), run), align=1) for r in rows)
        compare = builder.fcmp_ordered if isinstance(first.dtype, types.Float) else builder.icmp_unsigned
        return builder.bitcast(compare(">", x, y), ir.IntType(RUN))

    return types.uint64(first, second, types.intp), generate


def _against_panel(term: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic: `sums[row] += term(rows[row, first + d], panel[d])` for each bit `d` of `mask`.

    The mask is not 0. The arrays are C-ordered and of one type; `sums` and `panel` are `PANEL_BYTES` wide.
    """

    @intrinsic
    def add_terms(
        typing_context: Any, sums: Any, panel: Any, rows: Any, row: Any, first: Any, mask: Any
    ) -> Any:
        is_float = isinstance(rows.dtype, types.Float)
        lanes = PANEL_BYTES * 8 // rows.dtype.bitwidth

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            sums, panel, rows = (_array(context, builder, signature, arguments, n) for n in range(3))
            row, first, mask = arguments[3:]
            line = ir.VectorType(rows.data.type.pointee, lanes)
            add = builder.fadd if is_float else builder.add
            values = _at(builder, rows, row, first)
            coming = builder.bitcast(
                _at(builder, rows, builder.add(row, row.type(_AHEAD)), first), cgutils.voidptr_t
            )
            for offset in range(0, 8 * signature.args[2].dtype.bitwidth + 1, 64):
                _prefetch(builder, builder.gep(coming, [row.type(offset)]))

            def add_bin(total: Any, index: Any) -> Any:
                x = _repeated(builder, builder.load(builder.gep(values, [index])), line)
                lines = builder.bitcast(panel.data, line.as_pointer())
                return add(total, term(builder, x, builder.load(builder.gep(lines, [index]), align=1)))

            added = _over_bits(builder, mask, line, add_bin)
            target = builder.gep(builder.bitcast(sums.data, line.as_pointer()), [row])
            builder.store(add(builder.load(target, align=1), added), target, align=1)

        return types.void(sums, panel, rows, types.intp, types.intp, types.uint64), generate

    return add_terms


def _minimum(builder: Any, x: Any, y: Any) -> Any:
    compare = builder.icmp_unsigned if isinstance(x.type.element, ir.IntType) else builder.fcmp_ordered
    return builder.select(compare("<", x, y), x, y)


def _excess(builder: Any, x: Any, y: Any) -> Any:
    """`x - min(x, y)`, which is one instruction on integers."""
    subtract = builder.sub if isinstance(x.type.element, ir.IntType) else builder.fsub
    return subtract(x, _minimum(builder, x, y))


add_minima = _against_panel(_minimum)
add_excess = _against_panel(_excess)
add_shortfall = _against_panel(lambda builder, x, y: _excess(builder, y, x))


@intrinsic
def add_between(
    typing_context: Any,
    sums: Any,
    row: Any,
    table: Any,
    lines: Any,
    weights: Any,
    mask: Any,
    unit: Any,
) -> Any:
    """For each bit `n` of `mask`, which is not 0: `sums[row] += unit *` a mix of two rows of `table`.

    They are row `lines[n]` and the next, times the pair `weights[n]`. `sums` is float32 and `LINE_BYTES`
    wide, and `table` has as many columns. The arrays are C-ordered. `lines` is
    int32, and `table` and `weights` are both float32, or both int16 with a total that fits 32 bits.
    """
    is_float, lanes = isinstance(table.dtype, types.Float), LINE_BYTES // 4
    # Integers are paired in the order that suits the processor, and their sums are put back at the end.
    order = [lane & ~12 | (lane & 4) << 1 | (lane & 8) >> 1 for lane in range(lanes)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, table, lines, weights = (
            _array(context, builder, signature, arguments, n) for n in (0, 2, 3, 4)
        )
        row, mask, unit = (arguments[n] for n in (1, 5, 6))
        line, stored = (ir.VectorType(array.data.type.pointee, lanes) for array in (sums, table))
        summed = line if is_float else ir.VectorType(cgutils.int32_t, lanes)

        def add_bin(total: Any, n: Any) -> Any:
            lower = builder.zext(builder.load(builder.gep(lines.data, [n])), n.type)
            starts = (_at(builder, table, builder.add(lower, n.type(step)), n.type(0)) for step in range(2))
            rows = [builder.load(builder.bitcast(start, stored.as_pointer()), align=1) for start in starts]
            pair = [_at(builder, weights, n, n.type(step)) for step in range(2)]
            if is_float:
                for values, weight in zip(rows, pair, strict=True):
                    share = _repeated(builder, builder.load(weight), line)
                    weighted = builder.fmul(values, share, flags=["contract"])
                    total = builder.fadd(total, weighted, flags=["contract"])
                return total
            # LLVM makes one instruction of multiplying pairs of int16 and adding each pair.
            joined = builder.load(builder.bitcast(pair[0], cgutils.int32_t.as_pointer()), align=1)
            both = _repeated(builder, joined, summed)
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
            return builder.add(total, builder.add(*halves))

        added = _over_bits(builder, mask, summed, add_bin)
        if not is_float:
            added = builder.sitofp(builder.shuffle_vector(added, added, _numbers(order)), line)
        target = builder.gep(builder.bitcast(sums.data, line.as_pointer()), [row])
        scaled = builder.fmul(added, _repeated(builder, unit, line))
        builder.store(builder.fadd(builder.load(target, align=1), scaled), target, align=1)

    return types.void(sums, types.intp, table, lines, weights, types.uint64, types.float32), generate


def _adding_scaled(lanes: int) -> Any:
    """An intrinsic: `target[line] += factor * source[row]`, over `lanes` columns from each one's own on.

    The arrays are C-ordered float32.
    """

    @intrinsic
    def add(
        typing_context: Any, target: Any, line: Any, at: Any, source: Any, row: Any, start: Any, factor: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            kind = ir.VectorType(ir.FloatType(), lanes)
            into, given = (
                builder.bitcast(
                    _at(
                        builder, _array(context, builder, signature, arguments, n), *arguments[n + 1 : n + 3]
                    ),
                    kind.as_pointer(),
                )
                for n in (0, 3)
            )
            factors = _repeated(builder, arguments[6], kind)
            scaled = builder.fmul(builder.load(given, align=1), factors, flags=["contract"])
            builder.store(
                builder.fadd(builder.load(into, align=1), scaled, flags=["contract"]), into, align=1
            )

        place = (types.intp, types.intp)
        return types.void(target, *place, source, *place, types.float32), generate

    return add


add_scaled_pair, add_scaled_line = _adding_scaled(2), _adding_scaled(LINE_BYTES // 4)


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


def _over_bits(builder: Any, mask: Any, kind: Any, add: Callable[[Any, Any], Any]) -> Any:
    """`total = add(total, bit)` for each bit of `mask`, which is not 0, from a total of zeros."""
    entry, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    bits, total = builder.phi(mask.type), builder.phi(kind)
    added = add(total, builder.cttz(bits, cgutils.true_bit))
    left = builder.and_(bits, builder.sub(bits, mask.type(1)))
    for phi, at_entry, again in ((bits, mask, left), (total, ir.Constant(kind, None), added)):
        phi.add_incoming(at_entry, entry)
        phi.add_incoming(again, loop)
    builder.cbranch(builder.icmp_unsigned("!=", left, mask.type(0)), loop, after)
    builder.position_at_end(after)
    return added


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
