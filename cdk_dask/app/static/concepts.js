// Concepts: their tree, those that the person cares about, and the form that adds, changes or removes one.

import { h } from "./dom.js";
import { back, counted, empty, number, place, progress } from "./parts.js";
import { matching } from "./picker.js";
import { act, isSaving, read, run, unconfirmed } from "./server.js";

const ROWS = 300;
const WAITS = { added: "new", changed: "changed", renamed: "renamed", removed: "removed" };

export function star(concept) {
  const name = concept.listed;
  if (name === null) return h("span");
  const isChosen = unconfirmed("choose").findLast((about) => about.name === name)?.chosen ?? concept.is_chosen;
  const about = { name, chosen: !isChosen };
  return h("button.star", { ariaPressed: isChosen, ariaLabel: `Ask me about ${name}`, title: "Ask me about this concept",
    onclick: () => act("choose", about, { about, done: () => (concept.is_chosen = about.chosen) }) }, isChosen ? "★" : "☆");
}

/** The concepts in the order of their tree, with a row for each heading above them. */
function tree(concepts) {
  const root = { children: new Map() };
  for (const concept of concepts) {
    let node = root;
    for (const level of concept.path) {
      if (!node.children.has(level)) node.children.set(level, { children: new Map() });
      node = node.children.get(level);
    }
    node.concept = concept;
  }
  const rows = (node, above) =>
    [...node.children].sort(([a], [b]) => a.localeCompare(b)).flatMap(([level, child]) =>
      [{ path: [...above, level], concept: child.concept }, ...rows(child, [...above, level])]);
  return rows(root, []);
}

export function concepts(_, memory) {
  let state;
  const load = () => read("concepts").then((found) => () => (state = found));

  function row({ path, concept }) {
    const indent = { style: { paddingLeft: `${1.25 * (path.length - 1)}rem` } };
    if (!concept) return h("li.heading", { key: path.join("|") }, h("span"), h("b", indent, h("bdi", path.at(-1))));
    const { name, assigned, waits, description, synonyms } = concept;
    const [isKnown, title] = [assigned != null, h("bdi", path.at(-1))];
    return h(`li${waits === "removed" ? ".left" : ""}`, { key: path.join("|") },
      isKnown ? star(concept) : h("span"),
      h("span.title", indent, isKnown ? h("a", { href: place("concept", { name }) }, title) : title,
        waits && h("a.label.doubted", { href: "#apply", title: "It takes effect with Apply" }, WAITS[waits]),
        h("small", [synonyms.join(", "), description].filter(Boolean).join(" · "))),
      h("small.size", isKnown && counted(assigned, "photo")),
      isKnown ? h("a.ask", { href: place("answer", { concept: name }), title: "Answer questions about it" }, progress(concept.progress)) : h("span"),
      run.can_edit && waits !== "removed" && h("a", { href: place("edit", { name: concept.listed }), ariaLabel: `Edit ${name}` }, "Edit"));
  }

  function draw() {
    const text = memory.text ?? "";
    const rows = tree(matching(state.concepts, text));
    const shown = memory.shown ?? ROWS;
    return h("section.medium",
      h("div.bar",
        h("div.search", h("input", { type: "search", value: text, ariaLabel: "Find a concept", placeholder: "Find a concept", oninput: ({ target }) => (memory.text = target.value) })),
        run.can_edit && h("a.button.primary", { href: place("edit", { text: rows.length ? null : text }) }, "Add a concept")),
      state.obstacle && h("p.notice", state.obstacle),
      h("p.aside", "Star the concepts that you care about, and Answer asks about those alone. ", h("b", run.chosen ? `${number(run.chosen)} starred.` : "None is starred.")),
      rows.length ? h("ul.tree", rows.slice(0, shown).map(row)) : empty("No concept has that name."),
      rows.length > shown && h("div.more", h("button", { onclick: () => (memory.shown = shown + ROWS) }, "Show more")));
  }
  return { load, draw };
}

const FIELDS = {
  name: ["Name", "The keyword that photos get. A concept that is renamed keeps its answers."],
  under: ["Under", "Its place in the tree, such as Animals|Birds. Leave it empty for none."],
  synonyms: ["Other tags that mean it", "With commas between them."],
  excluded: ["Tags that rule it out", "Such as “rock music” for rock."],
  description: ["Description", "What it looks like, in a few words. An image-text model compares this with the pictures."],
};
const terms = (text, separator) => text.split(separator).map((term) => term.trim()).filter(Boolean);

export function edit({ name = null, text = "" }) {
  let [form, before, complaint] = [null, null, null];

  async function load() {
    if (form) return () => {};
    const found = name === null ? null : await read("listed_concept", { name });
    return () => {
      const { path = [text], synonyms = [], excluded = [], description = text } = (before = found) ?? {};
      form = { name: path.at(-1), under: path.slice(0, -1).join("|"), synonyms: synonyms.join(", "), excluded: excluded.join(", "), description };
    };
  }

  function save(after) {
    if (isSaving()) return;
    complaint = null;
    act("edit_concept", { name, before, after }, { failed: (words) => (complaint = words), done: () => location.replace("#concepts") });
  }

  function submit(event) {
    event.preventDefault();
    const path = [...terms(form.under, /[|›]/), form.name.trim()];
    save({ path, synonyms: terms(form.synonyms, ","), excluded: terms(form.excluded, ","), description: form.description.trim() });
  }

  const field = ([key, [title, help]]) =>
    h("label.field", h("b", title),
      h("input", { name: key, ariaLabel: title, value: form[key], dataset: { first: key === "name" }, autocomplete: "off", oninput: ({ target }) => (form[key] = target.value) }), h("small", help));

  const draw = () =>
    h("section.narrow", back("#concepts"), h("h1", name === null ? "Add a concept" : ["Edit ", h("bdi", name)]),
      h("form", { onsubmit: submit }, Object.entries(FIELDS).map(field),
        complaint && h("p.complaint", { role: "alert" }, complaint),
        h("div.bar", h("button.primary", name === null ? "Add" : "Save"),
          name !== null && h("button.no", { type: "button", onclick: () => save(null) }, "Remove this concept"))),
      h("p.aside", "This changes the run’s concept file, and takes effect with Apply. The answers about a removed concept are kept, in case it comes back."));
  return { load, draw };
}
