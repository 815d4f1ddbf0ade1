// The frame of the page, and the view that the address names.
// A view has `load`, as `follow` wants it, and `draw`. It is kept with its place in the history, for Back.

import { answers, browse, changed, concept, search } from "./browse.js";
import { apply, changes } from "./apply.js";
import { check } from "./check.js";
import { concepts, edit } from "./concepts.js";
import { drawWith, h, patch, redraw } from "./dom.js";
import { markWaiting } from "./input.js";
import { counted, empty, hint, number, pictureUrl, place } from "./parts.js";
import { photo } from "./photo.js";
import { questions } from "./questions.js";
import { canUndo, follow, isBusy, isSaving, problem, read, run, tab, undo } from "./server.js";
import { keyword, write } from "./write.js";

const SECTIONS = {
  Answer: { answer: questions },
  Browse: { browse, concept, search, photo, answers, changed },
  Concepts: { concepts, edit },
  Check: { check },
  Apply: { apply, changes },
  Write: { write, keyword },
};
const [header, main, footer] = ["header", "main", "footer"].map((tag) => document.querySelector(tag));
const visits = []; // by depth in the history
let visit = null;

function open() {
  const [given, query] = location.hash.slice(1).split("?");
  const section = Object.keys(SECTIONS).find((title) => Object.hasOwn(SECTIONS[title], given)) ?? "Answer";
  const memory = history.state ?? { depth: visit ? visit.memory.depth + 1 : 0, top: 0 };
  if (!history.state || visits[memory.depth]?.hash !== location.hash) {
    const view = (Object.hasOwn(SECTIONS[section], given) ? SECTIONS[section][given] : questions)(Object.fromEntries(new URLSearchParams(query)), memory);
    visits[memory.depth] = { hash: location.hash, key: performance.now(), section, memory, view, isLoaded: false };
  }
  const opened = (visit = visits[memory.depth]);
  opened.isPlaced = false;
  problem.text = problem.isFromStep ? problem.text : null;
  remember();
  redraw();
  follow(async () => {
    if (!run.edition) Object.assign(run, await read("overview", { tab }));
    const show = await opened.view.load();
    return () => (show(), (opened.isLoaded = true), remember());
  });
}

const remember = () => visit.hash === location.hash && history.replaceState(visit.memory, "");

function drawHeader() {
  const link = (title) =>
    h("a", { href: `#${title.toLowerCase()}`, ariaCurrent: title === visit.section ? "page" : null }, title,
      title === "Apply" && run.unapplied > 0 && h("span.count", { id: "unapplied", title: "Answers that wait to be applied" }, number(run.unapplied)));
  return [
    h("p.brand", h("img", { src: "icon.svg", alt: "" }), h("bdi", run.name ?? "cdk-dask"),
      run.edition && h("small", `${counted(run.images, "photo")} · ${counted(run.concepts, "concept")}`)),
    h("nav", Object.keys(SECTIONS).map(link)),
    run.note && h("p.note", { id: "note", title: run.note }, run.note),
  ];
}

/** What the last step did, or what went wrong. It has a row of its own, so it covers nothing. */
function drawFooter() {
  const { news } = run;
  return [
    problem.text && h("div.problem", { role: "alert" }, h("p", problem.text),
      h("button", { dataset: { key: "escape" }, onclick: () => (problem.text = null) }, "Close")),
    h("div.news",
      news?.id != null && run.has_pictures && h("img", { key: news.id, src: pictureUrl(news.id, "small"), alt: "" }),
      h(`p${isSaving() ? ".saving" : ""}`, { role: "status" }, news?.said ?? h("span.faint", "Each answer is saved as you give it."),
        news?.moved > 0 && [" ", h("a", { href: place("changed", { step: news.step }) }, news.moved === 1 ? "See it" : "See them")]),
      h("button.quiet", { disabled: !canUndo(), dataset: { key: "u" }, title: run.undo ? `Undo: ${run.undo.title}` : "", onclick: undo }, "Undo", hint("U"))),
  ];
}

drawWith(() => {
  document.title = run.name ? `${visit.section} · ${run.name} · cdk-dask` : "cdk-dask";
  patch(header, drawHeader());
  patch(main, visit.isLoaded ? h("div.view", { key: visit.key }, visit.view.draw())
    : problem.text ? empty("This page cannot be shown. ", h("a", { href: "#browse" }, "Go to Browse")) : h("p.empty.late", "Loading…"));
  patch(footer, drawFooter());
  main.ariaBusy = !visit.isLoaded || isBusy();
  if (visit.isLoaded && !visit.isPlaced) {
    visit.isPlaced = true;
    main.scrollTop = visit.memory.top;
    (main.querySelector("[data-first=true]") ?? main).focus({ preventScroll: true });
  }
  markWaiting();
});

main.addEventListener("scroll", () => visit.isPlaced && (visit.memory.top = main.scrollTop));
main.addEventListener("scrollend", remember);
addEventListener("hashchange", open);
open();
