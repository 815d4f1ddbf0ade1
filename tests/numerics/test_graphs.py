"""Runs 3 and 5 on other graphs than the tags', against the dense method on the same weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cdk_dask
from cdk_dask.errors import InputError
from cdk_dask.paper.graphs import load_graphs
from cdk_dask.readers.graph_file import read_graph
from tests.numerics import dense
from tests.numerics.test_runs import tag_labels
from tests.synthetic import CONCEPTS

SIZE, ALL = 203, 264  # training images, and with the new ones


def in_folders(data, folders):
    ids = [f"roll{row % folders}/{name}.jpg" for row, name in enumerate(data.ids)]
    embedding = data.features["view2"]
    untied = {"view2": embedding * np.random.default_rng(0).uniform(0.8, 1.2, embedding.shape)}
    return replace(
        data, ids=ids, features=data.features | untied, tags=dict(zip(ids, data.tags.values(), strict=True))
    )


@pytest.fixture(scope="module")
def old(train_data):
    return in_folders(train_data, 23)


@pytest.fixture(scope="module")
def new(new_data):
    return in_folders(new_data, 29)


@pytest.fixture(scope="module")
def collection(old, tmp_path_factory, cluster):
    return cdk_dask.ingest(tmp_path_factory.mktemp("graphs") / "collection", **old.inputs())


def pairs(ids, old, new, folder):
    random = np.random.default_rng(0)
    weights = np.triu(random.random((ALL, ALL)) * (random.random((ALL, ALL)) < 0.02))
    rows = [f"{ids[i][:-4]},{ids[j][:-4]},{weights[i, j]}" for i, j in zip(*weights.nonzero(), strict=True)]
    (folder / "g.csv").write_text("\n".join(["source,target,weight", *rows, rows[0]]))
    return folder / "g.csv", (weights + weights.T)[:, :SIZE]


def matrix(ids, old, new, folder):
    weights = sparse.random_array((SIZE, SIZE), density=0.015, rng=np.random.default_rng(0))
    return weights, np.vstack([weights.toarray(), np.zeros((ALL - SIZE, SIZE))])


def groups(ids, old, new, folder):
    albums, owners = np.random.default_rng(0).integers([[90], [40]], size=(2, ALL))
    table = pd.DataFrame({"id": ids, "album": albums, "owner": np.where(owners < 20, owners.astype(str), "")})
    sets = [[("album", a), *[("owner", o)] * int(o < 20)] for a, o in zip(albums, owners, strict=True)]
    return table, dense.shared(sets[:SIZE], sets[SIZE:])


def times(ids, old, new, folder):
    minutes = np.random.default_rng(0).integers(10_000, size=ALL)
    taken = (pd.Timestamp("2024-05-01") + pd.to_timedelta(minutes, "min")).strftime("%Y:%m:%d %H:%M:%S")
    pd.DataFrame({"SourceFile": ids, "DateTimeOriginal": taken}).to_csv(folder / "g.csv", index=False)
    return folder / "g.csv", (4.0 - np.abs(minutes[:, None] // 30 - minutes[:SIZE] // 30)).clip(0)


def folders(ids, old, new, folder):
    sets = [name.split("/")[:1] for name in ids]
    return "folder", dense.shared(sets[:SIZE], sets[SIZE:])


def tags_and_folders(ids, old, new, folder):
    parts = [dense.shared([*old.tags.values()], [*new.tags.values()]), folders(ids, old, new, folder)[1]]
    return ["tags", "folder"], sum(part / (part[:SIZE].sum() - np.trace(part)) for part in parts)


def assert_dense(model, collection, run, old, new, weights):
    """Both new images and the collection's own, of which some have links but no tags."""
    (labels, tagged), gamma = tag_labels(old), model.manifest.settings.gamma
    heads = []
    for K, to_train in dense.kernels(1, old, new), dense.kernels(run, old, new, gamma, weights=weights):
        scores = [dense.svm_scores(K, np.vstack([K, to_train]), y, np.flatnonzero(tagged)) for y in labels.T]
        heads.append(np.array(scores).T)
    linked = np.vstack(dense.normalised(weights)).any(axis=1)
    assert (linked[:SIZE] & ~tagged).any() and np.abs(heads[0] - heads[1]).max() > 0.1
    found = [cdk_dask.annotate(model, collection), cdk_dask.annotate(model, **new.inputs())]
    expected = np.where(linked[:, None], heads[1], heads[0])
    np.testing.assert_allclose(np.vstack([each.scores for each in found]), expected, atol=1e-2)
    assert sum(each.visual_only for each in found) == (~linked).sum()


@pytest.mark.parametrize("run", [3, 5])
@pytest.mark.parametrize("make", [pairs, matrix, groups, times, folders, tags_and_folders])
def test_scores_equal_the_dense_method_on_the_graph(collection, old, new, tmp_path, run, make):
    graph, weights = make(old.ids + new.ids, old, new, tmp_path)
    cdk_dask.train(collection, CONCEPTS[:3], tmp_path / "m", run=run, folds=1, graph=graph)
    model = cdk_dask.train(collection, CONCEPTS, tmp_path / "m", add=True)
    assert_dense(model, collection, run, old, new, weights)


def test_nearest_links_the_images_that_share_an_anchor(collection, old, new, tmp_path):
    model = cdk_dask.train(collection, CONCEPTS, tmp_path / "m", run=3, folds=1, gamma=3, graph="nearest")
    [graph] = load_graphs(model.sets[0].arrays.folder, ["nearest"])
    vectors = np.vstack([part.features["view2"] for part in (old, new)]).astype(float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    cosines = vectors @ vectors[[old.ids.index(name) for name in graph.names]].T
    sets = [np.argsort(-row)[:4] if row.any() else [] for row in cosines]
    assert_dense(model, collection, 3, old, new, dense.shared(sets[:SIZE], sets[SIZE:]))


def test_another_graph_is_another_job(collection, tmp_path):
    cdk_dask.train(collection, CONCEPTS, tmp_path / "m", run=3, folds=1, graph="folder")
    with pytest.raises(cdk_dask.CdkError, match="overwrite"):
        cdk_dask.train(collection, CONCEPTS, tmp_path / "m", run=3, folds=1, reuse=True)
    with pytest.raises(InputError, match="trained with the graph folder"):
        cdk_dask.train(collection, ["hint0"], tmp_path / "m", add=True, graph="tags")
    with pytest.raises(InputError, match="only on --run 3 to 6"):
        cdk_dask.train(collection, CONCEPTS, tmp_path / "other", graph="folder")
    with pytest.raises(InputError, match="links no two images"):
        cdk_dask.train(collection, CONCEPTS, tmp_path / "other", run=3, graph=sparse.eye_array(SIZE))


@pytest.mark.parametrize(
    ("text", "kind"),
    [("photo,similar\na,b\n", "pairs"), (",id1,id2\n0,a,b\n", "pairs"), ("album;id\nx;a\nx;b\n", "groups")],
)
def test_a_table_is_known_by_its_header_or_its_values(tmp_path, text, kind):
    (tmp_path / "g.csv").write_text(text)
    assert read_graph(tmp_path / "g.csv", ["a", "b"])[:2] == (kind, ["a", "b"])


def test_one_large_group_stays_linear():
    ids = [f"image{number}" for number in range(50_000)]
    kind, _, table = read_graph(pd.DataFrame({"id": ids, "page": "home"}), ids)
    assert (kind, table.shape, table.nnz) == ("groups", (50_000, 1), 50_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,weight\na,b,1\nb,c,-2\n", "row 3: the weight '-2'"),
        ("source,target,weight\na,b,\n", "row 2: the weight ''"),
        ("source,target\na,\n", "row 2: the id is empty"),
        ("source,target,distance\na,b,3\n", "column named 'weight'"),
        ("id,roll\n7,8\n8,8\n", "'target' if it holds images"),
        ("a,b,0.5\nb,c,1\n", "needs a header line"),
        ("id,time\na,yesterday\n", "row 2: 'yesterday' is not a time"),
        ("id,album\nx,1\ny,1\n", "None of the ids"),
        ("id,album\n", "no rows|None of the ids"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "g.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_graph(tmp_path / "g.csv", ["a", "b", "c", "7", "8"])


def test_a_matrix_is_read_from_its_file_and_checked(tmp_path):
    sparse.save_npz(tmp_path / "g.npz", sparse.csr_array([[5, 2], [4, 0]]))
    assert read_graph(tmp_path / "g.npz", ["a", "b"])[2].toarray().tolist() == [[0, 0.5], [1, 0]]
    with pytest.raises(InputError, match="needs 3 x 3"):
        read_graph(tmp_path / "g.npz", ["a", "b", "c"])
    with pytest.raises(InputError, match="negative"):
        read_graph(-sparse.eye_array(2), ["a", "b"])
