// Browse: the concepts by their pictures, one concept's lists, search, and the person's own answers.

import { star } from "./concepts.js";
import { h, redraw } from "./dom.js";
import { namedTile, PAGE, pictureList, plainTile } from "./list.js";
import { back, counted, empty, noPictures, number, picture, place, progress, switcher } from "./parts.js";
import { matching } from "./picker.js";
import { read, refresh, run } from "./server.js";

const LISTS = {
  assigned: ["Assigned", "Believed to show it. Press No on a wrong one, and photos like it follow."],
  added: ["Added", "Believed to show it, though no tag says so."],
  doubted: ["Doubted", "A tag says so, but the picture does not seem to show it."],
  others: ["Not assigned", "Every other photo. Press Yes on one that was missed, and photos like it follow."],
  answered: ["Answered", "Your answers about it, the newest first."],
};
const SEARCH_PATIENCE = 600_000; // ms; the first search may have to fetch its model

function searchBox(text, changed) {
  const submit = (event) => {
    event.preventDefault();
    if (text.trim()) location.hash = place("search", { text: text.trim() });
  };
  return h("form.search", { onsubmit: submit },
    h("input", { type: "search", value: text, maxLength: 200, ariaLabel: "Search", oninput: ({ target }) => changed(target.value),
      placeholder: run.no_search ? "A concept, or a photo’s name" : "A concept, a photo’s name, or any words" }),
    h("button.primary", "Search"));
}

const card = ({ name, assigned, added, doubted }, cover) =>
  h("li", { key: name }, h("a.card", { href: place("concept", { name }) },
    cover != null && run.has_pictures ? picture(cover, "small") : h("div.frame"),
    h("p", h("b", h("bdi", name)), h("span", number(assigned))),
    h("small", [added > 0 && `${number(added)} added`, doubted > 0 && `${number(doubted)} doubted`].filter(Boolean).join(" · "))));

export function browse(_, memory) {
  let [concepts, covers] = [[], new Map()];
  const found = (all) => matching(all, memory.text ?? "");
  const shown = (all) => found(all).slice(0, memory.shown ?? PAGE);

  async function load() {
    const all = (await read("concepts")).concepts.filter((each) => each.assigned != null);
    all.sort((a, b) => b.is_chosen - a.is_chosen || b.assigned - a.assigned);
    const names = shown(all).map((each) => each.name);
    const ids = await read("covers", { concepts: names });
    return () => ((concepts = all), names.forEach((name, at) => covers.set(name, ids[at])));
  }

  const draw = () =>
    h("section", noPictures(),
      h("div.bar", searchBox(memory.text ?? "", (text) => ((memory.text = text), refresh())),
        h("a.button", { href: "#answers" }, "Your answers ", h("small", number(run.answers)))),
      shown(concepts).length ? h("ul.tiles", shown(concepts).map((each) => card(each, covers.get(each.name))))
      : empty("No concept has that name. Press Enter to search the photos."),
      found(concepts).length > shown(concepts).length &&
        h("div.more", h("button", { onclick: () => ((memory.shown = shown(concepts).length + PAGE), refresh()) }, "Show more")));
  return { load, draw };
}

export function concept({ name, kind = "assigned", order = kind === "doubted" ? "lowest" : "highest" }, memory) {
  const list = pictureList({ kind, concept: name, lowest_first: order === "lowest" }, memory);
  const other = order === "lowest" ? "highest" : "lowest";
  let facts;

  async function load() {
    const [found, show] = await Promise.all([read("concept", { name }), list.load()]);
    return () => ((facts = found), show());
  }

  const draw = () =>
    h("section", noPictures(),
      h("div.bar.top", back(),
        h("div.actions", progress(facts.progress), run.can_edit && facts.listed !== null && h("a.button", { href: place("edit", { name: facts.listed }) }, "Edit"),
          h("a.button", { href: place("answer", { concept: name, layout: "grid" }) }, "Ask me"))),
      facts.text_off && h("p.notice", "The image-text model is off for this concept, since it does not see the words in the photos that are tagged so."),
      h("div.pinned.lists",
        h("h1", facts.path.length > 1 && h("small", facts.path.slice(0, -1).join(" › "), " › "), h("bdi", facts.path.at(-1)), star(facts)),
        switcher(Object.entries(LISTS).map(([each, [title]]) => [place("concept", { name, kind: each }), each === kind, title, " ", h("small", number(facts[each]))]))),
      h("p.aside", LISTS[kind][1], kind !== "answered" &&
        [` The ${order} scores come first; `, h("a", { href: place("concept", { name, kind, order: other }) }, `show the ${other} first`), "."]),
      list.draw());
  return { load, draw };
}

export function answers(_, memory) {
  const list = pictureList({ kind: "answered" }, memory, { tile: namedTile, nothing: "You have given no answers yet." });
  const draw = () =>
    h("section", back(), h("h1", "Your answers"), h("p.aside", `${counted(list.total, "answer")}, the newest first. × withdraws one.`), list.draw());
  return { load: list.load, draw };
}

export function changed({ step }, memory) {
  const list = pictureList({ kind: "moved", step }, memory, { tile: namedTile });
  const draw = () =>
    h("section", back(), h("h1", "The photos that followed your answer"),
      h("p.aside", "Each label says how the photo stands now. Correct any of them here, or take the answer back with Undo."), list.draw());
  return { load: list.load, draw };
}

export function search({ text }, memory) {
  const named = pictureList({ kind: "named", text }, memory, { tile: plainTile });
  const described = pictureList({ kind: "described", text }, memory, { tile: plainTile, patience: SEARCH_PATIENCE });
  let [typed, concepts, obstacle, isSearched] = [text, [], null, false];

  async function load() {
    const [show, all] = await Promise.all([named.load(), read("concept_names")]);
    // Names are found at once. Words may take seconds, and must not hold them up.
    if (!run.no_search) described.load().then((then) => (then(), (isSearched = true), (obstacle = null)), (error) => (obstacle = error.message)).finally(redraw);
    return () => (show(), (concepts = matching(all, text).slice(0, 12)));
  }

  const draw = () =>
    h("section", back(), h("div.bar", searchBox(typed, (value) => (typed = value))),
      concepts.length > 0 && [h("h2", "Concepts"), h("ul.chips", concepts.map(({ name }) => h("li", h("a", { href: place("concept", { name }) }, name))))],
      named.total > 0 ? [h("h2", `${counted(named.total, "photo")} with this in the name`), named.draw()]
      : h("p.aside.none", "No photo has “", h("bdi", text), "” in its name."),
      run.no_search || obstacle ? empty(run.no_search ?? obstacle)
      : !isSearched ? empty("Looking through the pictures. The first search takes some seconds.")
      : [h("div.bar", h("h2", "The photos that fit these words best"),
          run.can_edit && h("a.button", { href: place("edit", { text }) }, "Keep as a concept")), described.draw()]);
  return { load, draw };
}
