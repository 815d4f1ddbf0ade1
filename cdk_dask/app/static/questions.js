// Answer: the most useful questions, one large picture at a time or a grid of one concept.

import { conceptPicker } from "./picker.js";
import { h } from "./dom.js";
import { answer, answerOf, counted, empty, hint, learn, noPictures, pairOf, picture, pictureUrl, place, progress, switcher } from "./parts.js";
import { act, read, run, tab, unconfirmed } from "./server.js";

const GRID = 8;
const CHOICES = [["yes", "Yes", "y"], ["no", "No", "n"], ["skip", "Skip", "s"]];

export function questions({ concept = null, layout = "one" }) {
  const isGrid = layout === "grid";
  const here = (changes) => place("answer", { concept, layout, ...changes });
  const picker = conceptPicker(concept, (name) => (location.hash = here({ concept: name })));
  let state = { items: [] };
  let cursor = 0;

  /** The questions on show stay until all are answered. */
  async function load() {
    const shown = state.items.map(({ id, concept }) => [id, concept]);
    const found = await read("questions", { tab, count: isGrid ? GRID : 1, concept, shown });
    if (found.likely_next != null && run.has_pictures) new Image().src = pictureUrl(found.likely_next, "large");
    return () => {
      if (sheet(found) !== sheet(state)) {
        cursor = 0;
        document.querySelector(".asking")?.closest("main").scrollTo(0, 0);
      }
      learn((state = found).items);
    };
  }

  const sheet = ({ items }) => items.map(pairOf).join();

  function choiceOf(item) {
    const given = answerOf(item);
    if (given !== null) return given ? "yes" : "no";
    return item.skipped || unconfirmed("skip").includes(pairOf(item)) ? "skip" : null;
  }

  function choose(at, choice, isByKey) {
    const [asked, item] = [state, state.items[at]];
    // A large picture that has its answer is about to go, and a second key was meant for the next one.
    if (choiceOf(item) && (!isGrid || choice === "skip")) return;
    const undone = () => ((item.skipped = false), (state = asked), (cursor = at));
    if (choice !== "skip") answer(item, choice === "yes", { asked: true, undone });
    else act("skip", { id: item.id, concept: item.concept }, { about: pairOf(item), done: () => (item.skipped = true), undone });
    const open = state.items.map((_, step) => (at + step) % state.items.length).find((each) => !choiceOf(state.items[each]));
    moveTo(open ?? -1, open != null && isByKey);
  }

  function moveTo(at, reveals = true) {
    cursor = at;
    if (reveals) document.querySelector(".asking")?.children[at]?.scrollIntoView({ block: "nearest" });
  }

  /** After a step that failed, its question is open again. */
  const current = () => (cursor < 0 ? state.items.findIndex((item) => !choiceOf(item)) : cursor);

  const buttons = (item, at) =>
    h("div.choices", CHOICES.map(([choice, title, key]) =>
      h(`button.${choice}.${choice === "skip" ? "passes" : "judges"}`,
        { ariaPressed: choiceOf(item) === choice, dataset: { key: at === current() ? key : "" }, onclick: (event) => choose(at, choice, !event.isTrusted) },
        title, (!isGrid || at === current()) && hint(key.toUpperCase()))));

  const name = (item) => h("a", { href: place("concept", { name: item.concept }) }, h("bdi", item.concept));
  const tags = (item) => !run.has_pictures && h("p.caption", `Tags: ${item.tags.join(", ") || "none"}`);
  const meaning = () => state.description && h("small", state.description);

  const large = (item) =>
    h("div.one.subject", { key: pairOf(item) },
      h("h1.question", "Does this picture show ", name(item), "?", meaning()),
      picture(item.id, "large"),
      h("div.reply", h("p.caption", h("a", { href: place("photo", { id: item.id }) }, item.id)), tags(item), buttons(item, 0), status()));

  const arrow = (key, by) => h("button", { hidden: true, dataset: { key }, onclick: () => moveTo((Math.max(current(), 0) + by + state.items.length) % state.items.length) });
  const grid = () => [
    h("h1.question.pinned", "Which of these show ", name(state.items[0]), "?", meaning()),
    h("ul.asking", { key: sheet(state) }, state.items.map((item, at) =>
      h("li.subject", { ariaCurrent: at === current() }, picture(item.id, "small"), tags(item), buttons(item, at)))),
    arrow("arrowleft", -1), arrow("arrowright", 1), status(),
  ];

  function status() {
    const { settled, concepts } = state;
    return h("div.status", progress(state.progress),
      settled < concepts ? h("small", concepts > 1 ? `${settled} of ${counted(concepts, "concept")} done` : "")
      : run.unapplied > 0 ? h("a", { href: "#apply" }, "Apply your answers") : h("a", { href: "#check" }, "Check the result"));
  }

  const draw = () =>
    h("section.answer", noPictures(),
      h("div.bar", picker.draw(),
        switcher([["one", "One"], ["grid", "Grid"]].map(([value, title]) => [here({ layout: value }), layout === value, title]))),
      !state.items.length ? empty("There is nothing left to ask here.") : isGrid ? grid() : large(state.items[0]));

  return { load, draw };
}
