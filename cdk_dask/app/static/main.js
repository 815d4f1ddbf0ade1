// Shows the view that the address names. A view returns its element, which may carry a table of keys.

import { answer } from "./answer.js";
import { apply } from "./apply.js";
import { browse, concept, search } from "./browse.js";
import { check } from "./check.js";
import { photo } from "./photo.js";
import { api, counted, fill, run, showProblem, showProgress } from "./shared.js";

const views = new Map(Object.entries({ answer, browse, concept, search, photo, check, apply }));
const main = document.querySelector("main");
let latest = 0;
let left = null; // The view that a photo was opened from, so that Back returns to the same place in it.

async function show(event) {
  const turn = ++latest;
  const [given, query] = location.hash.slice(1).split("?");
  const name = views.has(given) ? given : "answer";
  const section = ["concept", "search", "photo"].includes(name) ? "browse" : name;
  for (const link of document.querySelectorAll("header nav a")) link.ariaCurrent = link.hash === `#${section}` ? "page" : null;
  const kept = left?.url === location.href && left.saves === run.saves ? left : null;
  left = name === "photo" && event ? { url: event.oldURL, view: main.firstElementChild, top: scrollY, saves: run.saves } : null;
  showProblem(null);
  main.inert = true;
  try {
    Object.assign(run, await api("overview"));
    showProgress(run);
    document.title = `${run.name} · cdk-dask`;
    fill(document.querySelector("#name"), run.name);
    fill(document.querySelector("#size"), `${counted(run.images, "image")} · ${counted(run.concepts.length, "concept")}`);
    fill(document.querySelector("#note"), run.note).hidden = !run.note;
    const view = kept?.view ?? await views.get(name)(Object.fromEntries(new URLSearchParams(query)));
    if (turn !== latest) return;
    fill(main, view);
    scrollTo(0, kept?.top ?? 0);
  } finally {
    if (turn === latest) main.inert = false;
  }
  main.focus({ preventScroll: true });
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, input:not([type=checkbox])");
  const pressesControl = [" ", "Enter"].includes(event.key) && event.target.matches("button, summary, a");
  if (main.inert || isTyping || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = main.firstElementChild?.keys?.[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // A key that is held down would answer about pictures unseen.
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showProblem(event.reason.message);
});
history.scrollRestoration = "manual";
addEventListener("hashchange", show);
show();
