// Write: the keywords that would go into the photos' sidecars, refusing some, writing and undoing.

import { h } from "./dom.js";
import { pictureList } from "./list.js";
import { back, counted, empty, number, photoLink, place } from "./parts.js";
import { act, isSaving, read, unconfirmed } from "./server.js";

const KEYWORDS = 20;

/** `id` null stands for every photo. */
function refuse(keyword, id, refused, done) {
  const about = { keyword, id, refused };
  act("refuse", about, { about, done });
}

const tileOf = (keyword) => (item) => {
  const { id } = item;
  const isRefused = unconfirmed("refuse").findLast((about) => about.keyword === keyword && [id, null].includes(about.id))?.refused ?? item.refused;
  return h(`li${isRefused ? ".left" : ""}`, { key: id }, photoLink(id), isRefused && h("span.label.doubted", "refused"),
    h("span.choices.small", h("button.quiet", { ariaPressed: isRefused, onclick: () => refuse(keyword, id, !isRefused, () => (item.refused = !isRefused)) }, "Refuse")));
};

function heading({ keyword, added, refused }, ...more) {
  const isAllRefused = refused === added;
  return h("div.bar",
    h("h2", h("bdi", keyword.replaceAll("|", " › ")), " ", h("small", `for ${counted(added - refused, "photo")}`, refused > 0 && `, ${number(refused)} refused`)),
    h("div.actions", more, h("button.quiet", { onclick: () => refuse(keyword, null, !isAllRefused) }, isAllRefused ? "Allow all" : "Refuse all")));
}

export function write(_, memory) {
  let state;
  const load = () => read("writing", { afresh: !state }).then((found) => () => (state = found));

  const section = (each) =>
    h("li", { key: each.keyword },
      heading(each, each.added > each.items.length && h("a", { href: place("keyword", { name: each.keyword }) }, `See all ${number(each.added)}`)),
      h("ul.tiles.row", each.items.map(tileOf(each.keyword))));

  function plan({ version, keywords, withdrawn, held_back, held, left, photos, added }) {
    const shown = memory.shown ?? KEYWORDS;
    const taken = withdrawn.reduce((total, each) => total + each.count, 0);
    const title = added ? `${counted(added, "keyword")} to add to ${counted(photos, "photo")}` : taken ? `${counted(taken, "keyword")} to withdraw` : "There are no keywords to add";
    return [
      h("div.bar.pinned", h("h1", title),
        h("button.primary", { disabled: !(added || taken) || isSaving(), onclick: () => act("write_back", { version }) }, "Write")),
      h("p.aside", "Only sure keywords are written, into XMP sidecars beside the photos in ", h("code", state.folder), ". No picture is changed. The least sure come first, and a keyword that you refuse stays refused."),
      held_back.length > 0 && h("details", h("summary", `Never written: ${counted(held_back.length, "concept")}`), h("p.aside", held_back.join(", "), ". Mark one @write in the concept file to write it.")),
      held > 0 && h("p.aside", `Not put back: ${counted(held, "keyword")} of ours that someone has removed.`),
      left.length > 0 && h("details", h("summary", `${counted(state.plan.left_count, "photo")} must be left as they are`), h("ul", left.map((words) => h("li.aside", words)))),
      taken > 0 && [h("h2", "Earlier keywords of ours that no longer hold, and will be withdrawn"),
        h("ul.changes", withdrawn.map(({ keyword, count, ids }) =>
          h("li", { key: keyword }, h("b", h("bdi", keyword)), h("div", h("span.loss", `−${number(count)}`), h("div.strip", ids.map((id) => photoLink(id)))))))],
      h("ul.keywords", keywords.slice(0, shown).map(section)),
      keywords.length > shown && h("div.more", h("button", { onclick: () => (memory.shown = shown + KEYWORDS) }, "Show more keywords")),
    ];
  }

  const draw = () =>
    h("section.write",
      (state.result || state.can_undo) && h("div.bar.outcome",
        h(`p.verdict.${state.result?.failed ? "worse" : "better"}`, h("b", state.result?.said ?? "Keywords have been written to these photos before."), state.result?.detail),
        state.can_undo && h("button", { disabled: Boolean(state.working) || isSaving(), onclick: () => act("undo_write_back", { writes: state.writes }) }, "Undo the last write")),
      state.working ? [empty(state.working), h("progress", { ariaLabel: state.working })]
      : state.must_apply ? empty("The annotations lack your latest changes. ", h("a", { href: "#apply" }, "Apply"), " them first, so that no keyword goes against an answer.")
      : state.obstacle ? empty(state.obstacle) : plan(state.plan));
  return { load, draw };
}

export function keyword({ name }, memory) {
  const list = pictureList({ kind: "keyword", keyword: name }, memory, { tile: tileOf(name) });
  let facts;
  async function load() {
    const [show, { plan }] = await Promise.all([list.load(), read("writing")]);
    return () => (show(), (facts = plan?.keywords.find((each) => each.keyword === name)));
  }
  const draw = () => h("section", back("#write"), facts && h("div.pinned", heading(facts)), list.draw());
  return { load, draw };
}
