"""Reading annotations back: our CSV and Parquet tables, and ImageCLEF run files."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from cdk_dask.annotations import KEPT_COLUMNS, SCORE_PREFIX, SEPARATOR, Annotations, Blockwise, listed_name
from cdk_dask.errors import InputError
from cdk_dask.readers import sheets
from cdk_dask.readers.columns import plain
from cdk_dask.readers.ids import check_distinct
from cdk_dask.readers.sheets import Sheet
from cdk_dask.readers.sources import File, PathLike
from cdk_dask.readers.word_lines import numbered_words
from cdk_dask.scores import Scores
from cdk_dask.spreadsheet import unescape

_TABLE = sheets.Layout("id,concepts,score:NAME", lambda names: {"id", "concepts"} <= set(map(plain, names)))
_CHECKED_ROWS = 2**18  # among more, a repeated id is found when they are joined with the truth
_Block = tuple[Annotations, np.ndarray]  # With its rows' numbers.


def open_annotations(source: Blockwise | PathLike, concepts: Sequence[str] | None = None) -> Blockwise:
    """Annotations as they are, or those of a file, in which no id may repeat."""
    if isinstance(source, Blockwise):
        return source
    numbers: list[np.ndarray] = []

    def blocks() -> Iterator[Annotations]:
        for block, rows in _runs(source, concepts):
            numbers.append(rows)
            yield block

    scores = Scores.gathered(blocks())
    if len(scores) <= _CHECKED_ROWS:
        check_distinct(scores.ids, File.at(source).label, np.concatenate(numbers), "rows")
    return scores


def _runs(path: PathLike, concepts: Sequence[str] | None) -> Iterator[_Block]:
    """Some rows at a time. A run file and a sparse CSV file need their `concepts`, the first in its order."""
    file, first_names, listed = File.at(path), None, None
    try:
        for sheet in sheets.read_pieces(file, _TABLE):
            if sheet.names != (first_names := first_names or sheet.names):
                raise sheet.lacks(f"the same columns as the first part, {first_names[:10]}")
            if set(KEPT_COLUMNS) <= set(map(plain, sheet.names)):
                listed = listed or _all_concepts(sheet, concepts)
                yield _sparse_block(sheet, listed)
            else:
                yield _table_block(sheet)
    except sheets.NoHeader:
        lines = ((number, words) for number, words in numbered_words(file) if words)
        first = next(lines)
        if first[1][2:3] not in (["0"], ["1"]):
            raise
        if concepts is None:
            cause = "is an ImageCLEF run file, which names no concepts"
            raise InputError(f"{file.label} {cause}. Pass --concepts.") from None
        yield _run_block(file, [first], list(concepts))
        while batch := list(islice(lines, 512)):
            yield _run_block(file, batch, list(concepts))


def _table_block(sheet: Sheet) -> _Block:
    restore = unescape if sheet.is_delimited else str
    names = [plain(name) for name in sheet.names]
    scored = [at for at, name in enumerate(sheet.names) if name.lower().startswith(SCORE_PREFIX)]
    concepts = [restore(sheet.names[at])[len(SCORE_PREFIX) :].strip() for at in scored]
    if names.count("id") != 1 or names.count("concepts") != 1 or not 0 < len(set(concepts)) == len(concepts):
        raise InputError(
            f"{sheet.label} is not a table of annotations: it needs the columns id, concepts and "
            f"score:NAME, once each. It has {sheet.names[:10]}."
        )
    ids = list(map(restore, sheet.ids(names.index("id")).to_pylist()))
    scores = np.empty((len(concepts), len(ids)), np.float32)
    for row, at in zip(scores, scored, strict=True):
        row[:] = _numbers(sheet.table.column(at), sheet.place)
    assigned = np.zeros(scores.shape, bool).T
    assigned[_cells(sheet, names.index("concepts"), concepts, "is assigned but has no score column")] = True
    return Annotations(ids, concepts, scores.T, assigned), sheet.rows


def _all_concepts(sheet: Sheet, given: Sequence[str] | None) -> list[str]:
    if recorded := (sheet.table.schema.metadata or {}).get(b"concepts"):
        return list(json.loads(recorded))
    if given is None:
        raise InputError(
            f"{sheet.label} has only some scores of each image, so it may not name every concept. "
            "Pass the whole list as --concepts."
        )
    return list(given)


def _sparse_block(sheet: Sheet, concepts: list[str]) -> _Block:
    restore, shape = unescape if sheet.is_delimited else str, (len(sheet.table), len(concepts))
    ids = list(map(restore, sheet.ids(sheet.column("id")).to_pylist()))
    assigned, kept = (
        _cells(sheet, sheet.column(name), concepts, "is not among the concepts; pass the whole list")
        for name in ("concepts", KEPT_COLUMNS[0])
    )
    lists = _lists(sheet, sheet.column(KEPT_COLUMNS[1]))
    rows, cells = np.asarray(lists.value_parent_indices()), lists.flatten()
    if pa.types.is_string(cells.type):
        filled = np.asarray(pc.not_equal(cells, ""))
        rows, cells = rows[filled], pc.utf8_ltrim(cells.filter(filled), "' ")
    counts = [np.bincount(each, minlength=len(ids)) for each in (rows, kept[0])]
    scores = _numbers(cells, lambda at: sheet.place(rows[at]))
    if not (uneven := counts[0] != counts[1]).any():
        matrix = sparse.csr_array((scores, kept), shape)
        uneven = np.diff(matrix.indptr) != counts[0]  # a concept that is scored twice
    if uneven.any():
        raise InputError(f"{sheet.place(int(uneven.argmax()))}: each concept in `scored` needs one score.")
    decisions = sparse.csr_array((np.ones(len(assigned[0]), bool), assigned), shape)
    return Annotations(ids, concepts, matrix, decisions), sheet.rows


def _lists(sheet: Sheet, column: int) -> pa.ListArray:
    is_text = sheet.is_plain(column)
    lists = pc.split_pattern(sheet.text(column), SEPARATOR) if is_text else sheet.table.column(column)
    return lists.combine_chunks()


def _cells(sheet: Sheet, column: int, concepts: list[str], fault: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the places among the `concepts`, of the names that this column lists."""
    lists, restore = _lists(sheet, column), unescape if sheet.is_delimited else str
    spellings = (lambda name: listed_name(name).casefold(), listed_name, str)
    position = {spell(name): at for spell in spellings for at, name in enumerate(concepts)}
    rows = np.asarray(lists.value_parent_indices())
    coded = lists.flatten().dictionary_encode(null_encoding="encode")
    codes, columns = np.asarray(coded.indices), np.full(len(coded.dictionary), -1)
    for code, name in enumerate(restore(str(cell).strip()) for cell in coded.dictionary.to_pylist()):
        columns[code] = position.get(name, position.get(name.casefold(), -1))
        if name and columns[code] < 0:
            raise InputError(f"{sheet.place(rows[np.argmax(codes == code)])}: {name!r} {fault}.")
    named = columns[codes] >= 0
    return rows[named], columns[codes[named]]


def _run_block(file: File, lines: list[tuple[int, list[str]]], concepts: list[str]) -> _Block:
    width = 2 * len(concepts)
    for number, words in lines:
        if len(words) != 1 + width:
            needed = f"{len(concepts)} concepts need {width}, a score and a decision each"
            raise file.error(number, f"{len(words) - 1} values follow the id, but {needed}")
    cells = pa.array([words[1:] for _, words in lines], pa.list_(pa.string())).flatten()
    values = _numbers(cells, lambda at: f"{file.label}, line {lines[at // width][0]}").reshape(-1, width)
    decisions = values[:, 1::2]
    if len(wrong := np.argwhere((decisions != 0) & (decisions != 1))):
        row, column = wrong[0]
        raise file.error(lines[row][0], f"the decision {decisions[row, column]:g} is not 0 or 1")
    block = Annotations([words[0] for _, words in lines], concepts, values[:, ::2].copy(), decisions == 1)
    return block, np.array([number for number, _ in lines])


def _numbers(cells: pa.Array | pa.ChunkedArray, place: Callable[[int], str]) -> np.ndarray:
    try:
        values = np.asarray(cells.cast(pa.float32()))
    except pa.ArrowException:
        values = np.array([_number(cell) for cell in cells.to_pylist()], np.float32)
    if not np.isfinite(values).all():
        at = int(np.argmin(np.isfinite(values)))
        raise InputError(f"{place(at)}: the score {cells[at].as_py()!r} is not a finite number.")
    return values


def _number(cell: object) -> float:
    """Many spreadsheets save a decimal comma."""
    try:
        return float(str(cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return float("nan")
