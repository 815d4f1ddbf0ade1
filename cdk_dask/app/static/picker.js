// Choosing a concept by typing. Nothing is chosen before Enter or a click, so every letter stays in the field.

import { h, redraw } from "./dom.js";
import { plain } from "./parts.js";
import { read, run } from "./server.js";

const LONGEST = 50;

/** Those that hold the text, an exact match first and then those that start with it. */
export function matching(concepts, text) {
  const wanted = plain(text);
  const rank = ({ name }) => (plain(name) === wanted ? 0 : plain(name).startsWith(wanted) ? 1 : 2);
  const holds = ({ name, path, synonyms }) => [name, ...path, ...synonyms].some((term) => plain(term).includes(wanted));
  return wanted ? concepts.filter(holds).sort((a, b) => rank(a) - rank(b)) : concepts;
}

export function conceptPicker(chosen, choose) {
  let text = null; // while the list is closed
  let cursor = 0;
  let concepts = null;
  let loading;
  const all = () => (run.chosen ? `Your ${run.chosen} chosen` : "All concepts");

  function options() {
    const found = matching(concepts ?? [], text).slice(0, LONGEST).map(({ name }) => name);
    return text.trim() ? found : [null, ...found];
  }

  function open() {
    [text, cursor] = ["", 0];
    loading = read("concept_names").then((found) => (concepts = found), () => {}).finally(redraw);
  }

  function pick(name) {
    document.querySelector("main").focus();
    choose(name);
  }

  async function onkeydown(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) cursor = Math.max(0, Math.min(cursor + by, options().length - 1));
    if (event.key === "Escape") document.querySelector("main").focus();
    if (event.key !== "Enter") return;
    await loading;
    if (text !== null && options().length) pick(options()[cursor]);
  }

  const option = (name, at) =>
    h("li", { key: name, role: "option", ariaSelected: at === cursor, onclick: () => pick(name),
      paint: (item) => at === cursor && item.scrollIntoView({ block: "nearest" }) }, h("bdi", name ?? all()));

  const draw = () =>
    h("div.picker",
      h("input", { role: "combobox", ariaLabel: "Concept", ariaExpanded: text !== null, autocomplete: "off", value: text ?? chosen ?? all(),
        placeholder: "Type a concept", onfocus: open, onblur: () => (text = null), onkeydown,
        oninput: ({ target }) => ([text, cursor] = [target.value, 0]) }),
      text !== null && h("ul", { role: "listbox", onmousedown: (event) => event.preventDefault() },
        options().map(option), concepts && !options().length && h("li.faint", "No concept has that name.")));
  return { draw };
}
