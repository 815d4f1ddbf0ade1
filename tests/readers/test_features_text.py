import gzip
import io
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.datasets import dump_svmlight_file

from cdk_dask.errors import InputError
from cdk_dask.readers.features import feat, open_features

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
matrices = arrays(
    np.float64,
    array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=8),
    elements=st.one_of(
        st.just(0.0), st.integers(0, 70000).map(float), st.floats(-(2.0**60), 2.0**60, width=32)
    ),
)
X = np.array([[0.5, -1.25, 3], [0, 2e-7, 4], [7, 8.5, 0]])
IDS = ["007", "1e5", "NA"]
MULAN = """<labels xmlns="http://mulan.sourceforge.net/labels">
<label name="sky"><label name="name"/></label></labels>"""


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(name, content, **beside):
        folder = tmp_path_factory.mktemp("text")
        content = content.encode() if isinstance(content, str) else content
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        for stem, xml in beside.items():
            (folder / f"{stem}.xml").write_text(xml)
        return folder / name

    return save


def read(features, size=3):
    source = open_features(features)
    blocks = list(source.blocks(size))
    assert all(len(block) == size for block in blocks[:-1])
    assert np.vstack(blocks).shape == (source.rows, source.width)
    return np.vstack(blocks)


@seeded
@given(
    matrices,
    st.sampled_from(["{!r}", "{:g}", "{:+.9E}", "{:.25f}"]),
    st.sampled_from(["\n", "\r\n", " \n\n"]),
    st.booleans(),
    st.integers(1, 200),
    st.integers(1, 9),
)
def test_feat_equals_python_s_own_parsing(save, matrix, style, newline, ended, chunk, size):
    words = [[style.format(value) for value in row] for row in matrix.tolist()]
    lines = ["{} {}".format(*matrix.shape)]
    for row, values in zip(words, matrix, strict=True):
        pairs = [f"{column} {row[column]}" for column in np.flatnonzero(values)]
        lines.append(" ".join([str(len(pairs)), *pairs]))
    with patch.object(feat, "CHUNK_BYTES", chunk):
        found = read(save("a.feat.gz", newline.join(lines) + newline * ended), size)
    np.testing.assert_allclose(found, np.array(words, float).astype(np.float32), rtol=2e-7, atol=1e-44)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.feat", "2 9\n1 0 1\n"),
        ("a.csv", ""),
        ("a.csv", "id,a,b\nx,1,2\n"),
        ("a.svm", "1 1:1\n"),
        ("a.arff", "@attribute a real\n@attribute b real\n@data\n"),
    ],
)
@seeded
@given(st.text("0123456789  \n,;:.-e{}'\"x", max_size=30))
def test_any_text_gives_a_matrix_or_a_message_of_our_own(save, name, start, text):
    try:
        read(save(name, start + text))
    except InputError as error:
        assert name in str(error)
        assert "Cannot read" not in str(error)


@seeded
@given(matrices, st.sampled_from(",;\t| "), st.booleans(), st.booleans(), st.sampled_from([0, 1, 2]))
def test_tables_round_trip(save, matrix, delimiter, header, with_ids, quoting):
    ids = [f"a, {row}.jpg" for row in range(len(matrix))]
    frame = pd.DataFrame(matrix, index=pd.Index(ids, name="Image ID")).add_prefix("f")
    path = save("a.csv.gz", frame.to_csv(sep=delimiter, header=header, index=with_ids, quoting=quoting))
    np.testing.assert_array_equal(read(path), matrix)
    assert open_features(path).ids == (ids if with_ids else None)


FRAME = pd.DataFrame(X, index=pd.Index(IDS, name="id"), columns=list("abc"))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (pd.DataFrame(X).to_csv(), None),
        (pd.DataFrame(X).to_csv(index=False), None),
        (pd.DataFrame(X, index=IDS).to_csv(), IDS),
        (pd.DataFrame(X).assign(label=[1, 0, 1], filename=IDS).to_csv(), IDS),
        (FRAME.reset_index().to_csv(), IDS),
        (FRAME.to_csv(header=False), IDS),
        (FRAME.to_csv(index_label=False, sep=" "), IDS),
        (FRAME.to_csv(sep=";", decimal=","), IDS),
        (FRAME.to_csv(sep="\t", decimal=",", header=False, index=False), None),
        (FRAME.to_csv(decimal=","), IDS),
        ("\ufeff" + FRAME.to_csv(lineterminator="\r\n"), IDS),
        ("Colour features,,,\n,,,\n" + FRAME.to_csv() + ",,,\n\n", IDS),
        ("sep=;\n" + FRAME.to_csv(sep=";", lineterminator="\n").replace("\n", ";;\n"), IDS),
        (FRAME.to_csv().replace(",", " , "), IDS),
        ("# made by savetxt\n  .5  -1.25 3\n0\t2e-7 4 \n7 8.5 0", None),
    ],
)
def test_tables_as_people_save_them(save, text, ids):
    path = save("a.csv", text)
    np.testing.assert_array_equal(read(path), X)
    assert open_features(path).ids == ids


def test_an_unheaded_column_of_whole_numbers_needs_the_user_s_word(save):
    path = save("a.txt", "901 0.5 1\n705 0.25 2\n")
    with pytest.raises(InputError, match="may be ids or features"):
        open_features(path)
    assert open_features(f"{path}#ids").ids == ["901", "705"]
    assert read(f"{path}#no-ids")[:, 0].tolist() == [901, 705]


@seeded
@given(matrices, st.booleans(), st.booleans())
def test_libsvm_round_trip(save, matrix, zero_based, multilabel):
    labels = matrix > 0 if multilabel else np.arange(len(matrix))
    dump_svmlight_file(matrix, labels, out := io.BytesIO(), zero_based=zero_based, multilabel=multilabel)
    expected = matrix if zero_based else np.pad(matrix, ((0, 0), (1, 0)))
    source = open_features(save("a.libsvm.txt", out.getvalue())).widened(expected.shape[1])
    np.testing.assert_allclose(read(source), expected, rtol=1e-14)


def test_libsvm_that_counts_from_one_fits_a_dense_file_s_width(save):
    source = open_features(save("yeast.txt", "6,7 1:0.5 3:2\n# note\n1 2:4 # note\n"))
    assert read(source.widened(3)).tolist() == [[0.5, 0, 2], [0, 4, 0]]
    assert source.widened(2).width == 4


@seeded
@given(matrices, st.data())
def test_arff_round_trip_without_its_labels(save, matrix, data):
    at = data.draw(st.integers(0, matrix.shape[1]))
    attributes = [f"@ATTRIBUTE 'f {column}' numeric" for column in range(matrix.shape[1])]
    attributes[at:at] = ["@attribute sky {0,1}", "@attribute name {0, 1}"]
    lines = ["% note", "@relation r", *attributes, "@data", "% note"]
    for row in np.insert(matrix, [at, at], 1, axis=1).tolist():
        entries = ", ".join(f"{column} {value}" for column, value in enumerate(row) if value)
        lines.append(data.draw(st.sampled_from(["{" + entries + "}", ",".join(map(str, row))])))
    np.testing.assert_array_equal(read(save("a-train.arff", "\n".join(lines), a=MULAN)), matrix)


def test_arff_ids_classes_and_omitted_nominal_values(save):
    header = "@attribute id string\n@attribute a {3,4}\n@attribute b real\n@attribute kind {cat,dog}\n@data\n"
    path = save("a.arff", header + "'x, 1',4,0.5,cat\n{0 007, 2 2, 3 dog}\n")
    assert read(path).tolist() == [[4, 0.5], [3, 2]]
    assert open_features(path).ids == ["x, 1", "007"]


def test_arff_labels_are_never_guessed(save):
    body = "@attribute a {0,1}\n@attribute sky {0,1}\n@data\n0,1\n"
    with pytest.raises(InputError, match="may be labels"):
        open_features(save("a.arff", body))
    with pytest.raises(InputError, match="no attribute for the label 'name' of a.xml"):
        open_features(save("a.arff", body, a=MULAN))
    assert read(f"{save('a.arff', body)}#no-labels").tolist() == [[0, 1]]
    assert read(save("a.arff", "@relation 'meka: -C 1'\n" + body)).tolist() == [[1]]


ARFF = "@attribute a real\n@attribute b real\n@data\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.feat.gz", "1000000000 5000\n0\n", "claims 1,000,000,000 rows"),
        ("a.feat.gz", "9000000 5000\n0\n", "claims 9,000,000 rows"),
        ("a.feat", "1 9000000000\n0\n", "9,000,000,000 values a row"),
        ("a.feat", "1 0 1\n", "line 1: must give the numbers"),
        ("a.feat", "3 4\n0\n0\n", "ends after 2 of the 3 rows"),
        ("a.feat", "3 4\n0\n0\n0\n0\n", "more than the 3 rows"),
        ("a.feat", "2 4\n0\n2 1 1 2\n", "line 3: announces 2 pairs of numbers, but 3"),
        ("a.feat", "1 4\n1 4 1\n", "line 2: dimension '4' is out of range"),
        ("a.feat", "1 4\n1 -1 1\n", "line 2: dimension '-1' is out of range"),
        ("a.feat", "1 4\n1 18446744073709551617 1\n", "out of range"),
        ("a.feat", "1 4\n2 1 1 1 2\n", "line 2: dimension 1 is given twice"),
        ("a.feat", "1 4\n1 1 nan\n", "line 2: 'nan' is not a number"),
        ("a.csv", "", "is empty"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b\n" + "1,2\n" * 99 + "1,2,3\n", "line 101: has 3 cells, but 2"),
        ("a.csv", "id,a,b\nx,1,2\n\ny,1\n", "line 4: has 2 cells, but 3"),
        ("a.csv", "1,,3\n4,5,6\n", "line 1: column 2 is empty"),
        ("a.csv", "a,b\n0.5,1\noops,2\n0.25,3\n", "line 3: column 1 holds 'oops'"),
        ("a.csv", "id,a\nx,1\nTotal,1\n", "'Total', is not an image"),
        ("a.csv", "id,a\n,1\n", "row 1 has no id"),
        ("a.tsv", "a\tb\n1,234\t5\n", "line 2: the comma in '1,234' may mark"),
        ("a.csv", "a;b\n0,5;1.000\n", "line 2: column 2 holds '1.000'"),
        ("a.csv", "0,1,2\n5,5,5\n", "line 1: may be a row or the columns' numbers"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("a.svm", "1 1:1\n1 3000000000:1\n", "line 2: an index is out of range"),
        ("a.svm", "1 1:1\n1 -2:1\n1 1:1\n", "line 2: .*index -2"),
        ("a.svm", "1 1:1\n1 1:1 2\n", "line 2: is not a list of index:value pairs"),
        ("a.svm", "1 0.5 0.25\n", "line 1: is not a list of index:value pairs"),
        ("a.arff", ARFF + "{2 1}\n", "line 4: index 2 is out of range"),
        ("a.arff", ARFF + "{0 1, 1\n", "line 4: a sparse row must end"),
        ("a.arff", ARFF + "1,2\n1\n", "line 5: has 1 cells"),
        ("a.arff", ARFF + "1,?\n", r"line 4: column 2 holds '\?'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_its_place_and_cause(save, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(save(name, content))


@pytest.mark.parametrize(
    ("name", "text"), [("a.feat.gz", "99 4\n" + "1 2 3\n" * 99), ("a.csv.gz", "1,2\n" * 99)]
)
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-15], lambda b: b[:-4], lambda b: b[:-8] + bytes(4) + b[-4:]]
)
def test_a_damaged_gzip_is_refused(save, name, text, damage):
    path = save(name, text)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name}: is truncated or damaged"):
        read(path)


def test_line_numbers_run_across_chunks(save):
    with patch.object(feat, "CHUNK_BYTES", 16), pytest.raises(InputError, match="line 42: dimension '9'"):
        read(save("a.feat", "41 4\n" + "1 2 3\n" * 40 + "1 9 1\n"))
