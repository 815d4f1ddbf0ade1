"""Answer, Browse, Check and Apply, through the server."""

import shutil
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import cdk_dask
from cdk_dask.answers import audit_figures
from cdk_dask.answers.log import AnswerLog
from cdk_dask.app import browse
from cdk_dask.run_folder.folder import RunFolder
from cdk_dask.workflow.run import refit
from tests.app.client import IDS, MARKUP, NAMES, WORDS, Client, RefusedError, logged, true_concepts


def written(folder):
    """The files' scores, decisions and tag matches, each indexed by id."""
    table = pd.read_csv(folder / "annotations.csv", index_col="id", keep_default_na=False)
    scores = table[[f"score:{name}" for name in NAMES]].set_axis(NAMES, axis=1)
    assigned = pd.DataFrame({name: table["concepts"].str.contains(name, regex=False) for name in NAMES})
    tags = cdk_dask.Collection(folder / "collection").to_frame().set_index("id")["tags"]
    tagged = {name: [word in own for own in tags] for name, word in zip(NAMES, WORDS, strict=True)}
    return scores, assigned, pd.DataFrame(tagged, tags.index)


def listed(client, name, kind, lowest_first=False):
    images, more = [], True
    while more:
        page = client.concept(name=name, kind=kind, lowest_first=lowest_first, seen=[i["id"] for i in images])
        images, more = images + page["images"], page["more"]
    return images


def applied(client):
    progress = client.apply()
    while progress["state"] == "running":
        time.sleep(0.1)
        progress = client.applying()
    return progress


def test_an_answer_is_on_disk_and_neither_it_nor_a_skip_is_asked_again(client, folder):
    first, second = ({"id": q["id"], "concept": q["concept"]} for q in client.questions(count=2))
    assert client.answer(**first, present=False) == {"earlier": None, "answers": 1, "unapplied": 1}
    assert logged(folder / "answers.jsonl") == {tuple(first.values()): False}
    client.skip(**second)
    asked = [{"id": q["id"], "concept": q["concept"]} for q in client.questions(count=50)]
    assert len(asked) == 50 and first not in asked and second not in asked
    assert {q["concept"] for q in client.questions(count=8, concept=NAMES[2])} == {NAMES[2]}
    assert len({q["concept"] for q in client.questions(count=30, one_concept=True)}) == 1


def test_two_servers_keep_each_others_answers_and_undo_spares_a_newer_one(client, folder):
    pair = {"id": IDS[0], "concept": NAMES[0]}
    with cdk_dask.serve(folder, wait=False) as second:
        other = Client(second.url)
        client.answer(**pair, present=True)
        other.answer(id=IDS[1], concept=NAMES[0], present=True)
        assert other.answer(**pair, present=False) == {"earlier": True, "answers": 2, "unapplied": 2}
        with pytest.raises(RefusedError, match="changed in another tab"):
            client.undo(**pair, given=True, earlier=None)
        other.undo(**pair, given=False, earlier=True)
    assert client.undo(**pair, given=True, earlier=None) == {"answers": 1, "unapplied": 1}


def test_each_list_holds_all_its_images_by_score(client, folder, monkeypatch):
    monkeypatch.setattr(browse, "PAGE", 20)
    scores, assigned, tagged = (table[NAMES[1]] for table in written(folder))
    lists = {"assigned": assigned, "added": assigned & ~tagged, "doubted": tagged & ~assigned}
    for kind, members in (lists | {"others": ~assigned}).items():
        images = listed(client, NAMES[1], kind, lowest_first=kind == "others")
        assert sorted(image["id"] for image in images) == sorted(scores.index[members])
        wanted = sorted(scores[members], reverse=kind != "others")
        assert [image["score"] for image in images] == pytest.approx(wanted, abs=1e-3)
        assert client.concepts()[1][kind] == members.sum()


def test_an_answer_moves_its_image_at_once(client):
    image = next(each["id"] for each in listed(client, NAMES[0], "assigned") if each["change"] is None)
    before = client.concepts()[0]
    client.answer(id=image, concept=NAMES[0], present=False)
    doubted = {each["id"]: each["answer"] for each in listed(client, NAMES[0], "doubted")}
    assert doubted[image] is False and client.concepts()[0]["doubted"] == len(doubted) > before["doubted"]
    [shown] = [each for each in client.photo(id=image)["concepts"] if each["name"] == NAMES[0]]
    assert (shown["assigned"], shown["tagged"], shown["answer"]) == (False, True, False)


def test_a_photo_is_found_by_name_with_its_tags_and_reasons(client, folder):
    scores, _, tagged = written(folder)
    image = tagged[NAMES[0]].idxmax()
    assert client.named(text=image[7:14].upper()) == {"ids": [image], "count": 1}
    tags = {tag["text"]: tag["names"] for tag in client.photo(id=image)["tags"]}
    assert tags[MARKUP] is False and tags[WORDS[0]] is True
    why = client.reasons(id=image, concept=NAMES[0])
    assert why["matched"] == WORDS[:1] and why["score"] == pytest.approx(scores.at[image, NAMES[0]], abs=1e-3)


def test_a_check_of_every_picture_gives_the_true_figures_and_teaches_nothing(client, folder, monkeypatch):
    monkeypatch.setattr(audit_figures, "_DRAWS", 20)
    state = client.audit()
    while question := state["question"]:
        assert bool(state["result"]["figures"]) == (state["result"]["images"] >= 10)
        present = true_concepts(question["id"])
        state = client.audit_answer(version=state["version"], id=question["id"], present=present)
    scores, *claims = written(folder)
    true = np.ravel([np.isin(NAMES, true_concepts(image)) for image in scores.index])
    for prefix, claimed in zip(("", "tags_"), claims, strict=True):
        for name, measure in (("precision", precision_score), ("recall", recall_score)):
            wanted = measure(true, claimed.to_numpy().ravel())
            assert state["result"]["figures"][prefix + name]["value"] == pytest.approx(wanted)
    assert client.overview()["answers"] == 0 and not (folder / "answers.jsonl").exists()


def test_a_check_can_be_undone_and_outlives_the_server(client, folder):
    first = client.audit()
    version, image = first["version"], first["question"]["id"]
    second = client.audit_answer(version=version, id=image, present=None)
    assert second["result"]["skipped"] == 1 and second["question"] != first["question"]
    with cdk_dask.serve(folder, wait=False) as again:
        assert Client(again.url).audit() == second
    assert client.audit_undo(id=second["last"]) == first
    with pytest.raises(RefusedError, match="did not ask about 'owl'"):
        client.audit_answer(version=version, id=image, present=["owl"])


def test_apply_rewrites_the_outputs_with_the_answers_and_not_the_check(client, folder, tmp_path):
    plain = shutil.copytree(folder, tmp_path / "plain")
    state = client.audit()
    for _ in range(10):
        state = client.audit_answer(version=state["version"], id=state["question"]["id"], present=NAMES)
    best, second = (each["id"] for each in listed(client, NAMES[0], "assigned")[:2])
    client.answer(id=best, concept=NAMES[0], present=False)
    client.answer(id=second, concept=NAMES[0], present=False)
    client.answer(id=second, concept=NAMES[0], present=None)
    assert applied(client)["state"] == "done"

    scores, assigned, _ = (table[NAMES[0]] for table in written(folder))
    assert not assigned[best] and scores[best] == 0
    # Neither the ticks nor the withdrawn answer leave a trace.
    AnswerLog(plain / "answers.jsonl").append(best, NAMES[0], False)
    with cdk_dask.connect(inline=True):
        refit(plain)
    np.testing.assert_allclose(written(folder)[0], written(plain)[0], atol=1e-4)
    assert RunFolder(folder).open().model.summary()["answers"] == 1
    assert client.overview().items() >= {"answers": 1, "unapplied": 0, "note": MARKUP}.items()
    after = client.audit()
    assert after["result"]["images"] == 0 and after["earlier"] == [state["result"]]
    with pytest.raises(RefusedError, match="a new check has begun"):
        client.audit_answer(version=state["version"], id=IDS[0], present=[])


def test_a_refit_that_fails_says_why_and_the_app_goes_on(client, folder):
    client.overview()
    (folder / "run.json").write_text("[]")
    progress = applied(client)
    assert progress["state"] == "failed" and "run.json" in progress["lines"][-1]
    assert client.answer(id=IDS[0], concept=NAMES[0], present=True)["answers"] == 1
