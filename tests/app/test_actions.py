"""Answer, Browse, Concepts, Check, Apply and Write, through the server."""

import json
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import cdk_dask
from cdk_dask.answers import audit_figures
from cdk_dask.answers.audit_figures import Estimate, verdict
from cdk_dask.api.explain import Explanation
from cdk_dask.app.why import sentence
from tests.app.client import IDS, MARKUP, NAMES, WORDS, Client, RefusedError, checks, said, true_concepts
from tests.report.pages import Page, text


def written(folder, names=NAMES):
    """The files' scores, decisions and tag matches, each indexed by id."""
    table = pd.read_csv(folder / "annotations.csv", index_col="id", keep_default_na=False)
    scores = table[[f"score:{name}" for name in names]].set_axis(names, axis=1)
    assigned = pd.DataFrame({name: table["concepts"].str.contains(name, regex=False) for name in names})
    tags = cdk_dask.Collection(folder / "collection").to_frame().set_index("id")["tags"]
    tagged = {name: [word in own for own in tags] for name, word in zip(names, WORDS, strict=True)}
    return scores, assigned, pd.DataFrame(tagged, tags.index)


def listed(client, concept, kind, **more):
    page = {"items": [], "waiting": 1}
    while page["waiting"]:
        shown = [(item["id"], item["concept"]) for item in page["items"]]
        page = client.pictures(source={"kind": kind, "concept": concept, **more}, shown=shown, more=20)
    return page["items"]


def ids(client, *source, **more):
    return {item["id"] for item in listed(client, *source, **more)}


def pairs(questions):
    return [(item["id"], item["concept"]) for item in questions["items"]]


def until(read, holds):
    deadline = time.monotonic() + 180
    while not holds(state := read()):
        assert time.monotonic() < deadline, state
        time.sleep(0.1)
    return state


def applied(client):
    client.apply()
    return until(client.applying, lambda state: state["state"] != "running")


def test_questions_stay_until_they_are_answered_and_do_not_come_again(client):
    shown = (first, second) = pairs(client.questions(count=2))
    client.answer(id=first[0], concept=first[1], present=False, asked=True)
    assert pairs(client.questions(count=2, shown=shown)) == shown
    client.skip(id=second[0], concept=second[1])
    asked = pairs(client.questions(count=50, concept=first[1], shown=shown))
    assert len(asked) == 50 and not set(shown) & set(asked) and {name for _, name in asked} == {first[1]}
    assert not set(asked) & set(pairs(client.questions(count=50, concept=first[1], tab="another")))


def test_two_servers_keep_each_others_answers_and_undo_spares_a_newer_one(client, folder):
    pair = {"id": IDS[0], "concept": NAMES[0]}
    with cdk_dask.serve(folder, wait=False) as second:
        other = Client(second.url)
        client.answer(id=IDS[1], concept=NAMES[0], present=True, step="first")
        client.answer(**pair, present=True, step="second")
        with pytest.raises(RefusedError, match="Another tab"):
            other.answer(**pair, present=False, replaces=None)
        other.answer(**pair, present=False, replaces=True, step="theirs")
        with pytest.raises(RefusedError, match="changed since"):
            client.undo(target="second")
        client.undo(target="second")  # A second try must not undo the step before.
        other.undo(target="theirs")
    assert said(client) == {(IDS[0], NAMES[0]): True, (IDS[1], NAMES[0]): True}


def test_a_page_from_before_the_photos_changed_names_saves_nothing(client):
    with pytest.raises(RefusedError, match="A new run"):
        client.answer(id=IDS[0], concept=NAMES[0], present=True, edition="earlier")
    assert said(client) == {}


def test_each_list_holds_all_its_images_by_score(client, folder):
    scores, assigned, tagged = (table[NAMES[1]] for table in written(folder))
    lists = {"assigned": assigned, "added": assigned & ~tagged, "doubted": tagged & ~assigned}
    for kind, members in (lists | {"others": ~assigned}).items():
        images = listed(client, NAMES[1], kind, lowest_first=kind == "others")
        assert sorted(image["id"] for image in images) == sorted(scores.index[members])
        wanted = sorted(scores[members], reverse=kind != "others")
        assert [image["score"] for image in images] == pytest.approx(wanted, abs=1e-3)
        assert client.concept(name=NAMES[1])[kind] == members.sum()


def test_an_answer_says_which_photos_followed_it(client):
    for image in (item["id"] for item in listed(client, NAMES[0], "assigned")):  # A lone No moves little.
        before = ids(client, NAMES[0], "assigned")
        if (news := client.answer(id=image, concept=NAMES[0], present=False, step="no")["news"])["moved"]:
            break
        assert news["said"] == f"No for “{NAMES[0]}”. No other photo changed."
    followed = before - ids(client, NAMES[0], "assigned") - {image}
    assert followed and ids(client, None, "moved", step="no") == followed
    assert f"Also removed {len(followed)} similar photo" in news["said"]
    facts = client.concept(name=NAMES[0])
    assert all(facts[kind] == len(ids(client, NAMES[0], kind)) for kind in ("assigned", "added", "doubted"))
    assert client.why(id=image, concept=NAMES[0])["sentence"].endswith("because you answered No.")
    assert "your answers about other photos" in client.why(id=min(followed), concept=NAMES[0])["sentence"]
    client.undo(target="no")
    assert ids(client, NAMES[0], "assigned") == before


def test_a_photo_is_found_by_name_with_its_tags_and_reasons(client, folder):
    image = written(folder)[2][NAMES[0]].idxmax()
    assert ids(client, None, "named", text=image[7:14].upper()) == {image}
    tags = {tag["text"]: tag["names"] for tag in client.photo(id=image)["tags"]}
    assert tags[MARKUP] is False and tags[WORDS[0]] is True
    assert f"it is tagged “{WORDS[0]}”" in client.why(id=image, concept=NAMES[0])["sentence"]


def test_a_reason_that_weighs_nothing_is_left_out():
    parts = {"baseline": -1.4, "text": 2.4, "visual": 0.02, "context": 0.5, "tag match": -0.6}
    words = pd.DataFrame({"keyword": ["dogs", "car"], "weight": [0.3, -0.1]})
    assert sentence(Explanation("a", "pet", 0.8, 0.5, True, parts, words, [], None), "So", True, False) == (
        "So because the picture fits the word and its other tags (dogs) often go with it, "
        "although no tag names it."
    )


def test_a_check_of_every_picture_gives_the_true_figures_and_teaches_nothing(client, folder, monkeypatch):
    monkeypatch.setattr(audit_figures, "_DRAWS", 20)
    assert not checks(client, 9)["result"]["figures"]
    state = checks(client, len(IDS) - 9)
    scores, *claims = written(folder)
    true = np.ravel([np.isin(NAMES, true_concepts(image)) for image in scores.index])
    for prefix, claimed in zip(("", "tags_"), claims, strict=True):
        for name, measure in (("precision", precision_score), ("recall", recall_score)):
            wanted = measure(true, claimed.to_numpy().ravel())
            assert state["result"]["figures"][prefix + name]["value"] == pytest.approx(wanted)
    assert state["question"] is None and not (folder / "answers.jsonl").exists()


def test_a_check_can_be_undone_outlives_the_server_and_is_not_replaced(client, folder):
    first = client.audit()
    about = {"version": first["version"], "id": first["question"]["id"]}
    client.audit_answer(**about, present=None, step="skip")
    second = client.audit()
    assert second["result"]["skipped"] == 1 and second["question"] != first["question"]
    with cdk_dask.serve(folder, wait=False) as again:
        assert Client(again.url).audit() == second
        with pytest.raises(RefusedError, match="checked already"):
            Client(again.url).audit_answer(**about, present=[])
    client.undo(target="skip")
    assert client.audit() == first
    with pytest.raises(RefusedError, match="no concept “owl”"):
        client.audit_answer(**about, present=["owl"])


def test_a_tick_implies_its_parents(original, tmp_path):
    tags = {image: [WORDS[row % 2]] for row, image in enumerate(IDS)}
    inputs = {"images": original / "pictures", "views": "colour", "tags": tags}
    cdk_dask.run(**inputs, concepts=["fruit", "fruit|cherry", "grass"], out=tmp_path, inline=True)
    with cdk_dask.serve(tmp_path, wait=False) as app:
        checks(Client(app.url), 1, lambda _: ["cherry"])
    entry = json.loads((tmp_path / "audit.jsonl").read_text())
    assert set(np.array(entry["concepts"])[entry["present"]]) == {"fruit", "cherry"}


def test_the_verdict_owns_up_where_the_tags_win():
    values = {"precision": 0.7, "tags_precision": 0.9, "recall": 0.8, "tags_recall": 0.3, "gain": 0.3}
    found = verdict({name: Estimate(value, value - 0.1, value + 0.1) for name, value in values.items()})
    assert found["outcome"] == "better" and "Overall" in found["headline"]
    assert "The tags are right more often (90% against 70%)" in found["detail"]


def test_the_report_shows_a_check_at_once_and_when_it_is_made_again(client, folder, tmp_path):
    result = checks(client, 10)["result"]
    cdk_dask.report(folder, tmp_path / "again.html")
    for report in (folder / "report.html", tmp_path / "again.html"):
        summary = until(
            lambda path=report: text(Page(path).section("summary")), lambda words: "Checked" in words
        )
        assert result["verdict"]["detail"] in summary and "has not been measured" not in summary


def test_apply_writes_what_was_previewed_and_says_what_it_changed(client, folder):
    state, before = checks(client, 10, lambda _: NAMES), ids(client, NAMES[0], "assigned")
    *_, withdrawn, refused = (each["id"] for each in listed(client, NAMES[0], "assigned"))
    client.answer(id=refused, concept=NAMES[0], present=False)
    client.answer(id=withdrawn, concept=NAMES[1], present=False)
    client.answer(id=withdrawn, concept=NAMES[1], present=None)
    for image, name in pairs(client.questions(count=4, concept=NAMES[2])):
        client.answer(id=image, concept=name, present=name in true_concepts(image), asked=True)
    previewed, pending = {name: ids(client, name, "assigned") for name in NAMES}, client.applying()["pending"]
    after = applied(client)

    assigned = written(folder)[1]
    assert {name: set(assigned.index[assigned[name]]) for name in NAMES} == previewed
    assert after["applied"] == pending != [] and after["pending"] == [] and after["is_current"]
    assert ids(client, NAMES[0], "applied", added=False) == before - previewed[NAMES[0]]
    assert client.overview().items() >= {"answers": 5, "unapplied": 0, "note": MARKUP}.items()
    assert client.audit()["result"]["images"] == 0 and client.audit()["earlier"] == [state["result"]]
    assert "Earlier annotations, checked" in (folder / "report.html").read_text()
    with pytest.raises(RefusedError, match="a new check has begun"):
        client.audit_answer(version=state["version"], id=IDS[0], present=[])


def test_an_apply_with_nothing_to_do_claims_nothing(client, folder):
    assert applied(client)["rewritten"] == []
    (folder / "annotations.csv").unlink()
    assert not client.applying()["is_current"]


def test_a_refit_that_fails_says_why_and_the_app_goes_on(client, folder):
    client.overview()
    (folder / "run.json").write_text("[]")
    progress = applied(client)
    assert progress["state"] == "failed" and "run.json" in progress["reason"] and not progress["is_current"]
    assert client.answer(id=IDS[0], concept=NAMES[0], present=True)["answers"] == 1


def test_a_renamed_concept_keeps_its_answers_its_star_and_the_files_comments(client, folder):
    listing = folder / "list.txt"
    listing.write_text(mine := f"# Mine\n{listing.read_text()}")
    client.answer(id=IDS[0], concept=NAMES[0], present=False)
    client.choose(name=NAMES[0], chosen=True)
    client.edit_concept(name=NAMES[1], before=client.listed_concept(name=NAMES[1]), after=None, step="remove")
    assert client.applying()["edits"] == [{"name": NAMES[1], "waits": "removed"}]
    client.undo(target="remove")
    assert listing.read_text() == mine
    before = client.listed_concept(name=NAMES[0])
    client.edit_concept(name=NAMES[0], before=before, after=before | {"path": ["Colours", "crimson"]})
    with pytest.raises(RefusedError, match="changed elsewhere"):
        client.edit_concept(name=NAMES[0], before=before, after=None)
    assert client.applying()["edits"] == [{"name": "crimson", "waits": "renamed"}]
    assert applied(client)["edits"] == [] and listing.read_text() == mine.replace(NAMES[0], "Colours|crimson")
    assert (
        said(client) == {(IDS[0], "crimson"): False}
        and written(folder, ["crimson", *NAMES[1:]])[0].iat[0, 0] == 0
    )
    assert {name for _, name in pairs(client.questions(count=8))} == {"crimson"}


def test_write_waits_for_apply_and_writes_nothing_that_was_not_shown(archive):
    with cdk_dask.serve(archive / "run", wait=False) as app:
        client = Client(app.url)
        shutil.move(archive / "photos/00.jpg", archive / "00.jpg")
        plan = until(client.writing, lambda state: state["plan"])["plan"]
        client.answer(id="03.jpg", concept="blue", present=False, step="no")
        with pytest.raises(RefusedError, match="Apply them first"):
            client.write_back(version=plan["version"])
        client.undo(target="no")
        shutil.move(archive / "00.jpg", archive / "photos/00.jpg")
        client.write_back(version=plan["version"])
        state = until(client.writing, lambda state: state["plan"])
        assert state["result"]["failed"] and state["plan"]["added"] == plan["added"] + 1
        assert not list(archive.glob("photos/*.xmp"))
