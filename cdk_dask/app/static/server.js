// The page's one line to the server.
//
// What a person does is a step. It names its picture and the state wanted, never "the current one" or "toggle".
// Steps are sent one at a time, in order, and none is dropped. The server keeps this tab's steps, and so knows
// what Undo means. The page is read again after the last step, and a reading that a step overtook is thrown away.

import { redraw } from "./dom.js";

const PATIENCE = 60_000; // ms
const NO_REPLY =
  "The app did not reply. If it has stopped, start it again and open its new address. " +
  "Every answer that it confirmed is saved.";

const randomName = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
export const tab = randomName();
/** The run's facts, as the server last gave them. */
export const run = {};
/** What went wrong last. One from a reading goes when a reading succeeds; one from a step stays until the next step. */
export const problem = { text: null, isFromStep: false };

const waiting = []; // steps that are not confirmed yet
const afterUndo = new Map(); // by step
let queue = Promise.resolve();
let stepsTaken = 0;
let load = null;
let readings = 0;
let readingsUnderWay = 0;
let isStale = true;
let revisionShown; // What is on show is at least as new as this.

export async function read(name, values = {}, patience = PATIENCE) {
  const request = { method: "POST", body: JSON.stringify(values), signal: AbortSignal.timeout(patience) };
  const [response, text] = await fetch(`api/${name}`, request).then(async (it) => [it, await it.text()]).catch(() => []);
  if (response?.ok && !response.redirected) return JSON.parse(text);
  // Anything but the app's own plain text is a proxy's page.
  throw new Error(response?.headers.get("Content-Type")?.startsWith("text/plain") ? text : NO_REPLY);
}

/**
 * Takes a step, and resolves to whether it went through. `values` may be a function, called when its turn comes.
 * `about` marks it for `unconfirmed`. `done`, `failed` and `undone` are told what became of it.
 */
export function act(name, values, { title = "That", about, done, failed, undone } = {}) {
  const step = { id: randomName(), name, about };
  const { edition } = run;
  waiting.push(step);
  stepsTaken += 1;
  problem.text = null;
  afterUndo.set(step.id, undone);
  redraw();
  return (queue = queue.then(async () => {
    try {
      const given = typeof values === "function" ? values() : values;
      Object.assign(run, await read(name, { ...given, tab, step: step.id, edition }));
      done?.();
      return true;
    } catch (error) {
      const text = error.message === NO_REPLY ? `${title} may not have been saved. ${NO_REPLY}` : error.message;
      if (failed) failed(text);
      else Object.assign(problem, { text, isFromStep: true });
      return false;
    } finally {
      waiting.shift();
      redraw();
      if (!waiting.length) refresh();
    }
  }));
}

/** The `about` of the steps of this name that are on their way, oldest first. */
export const unconfirmed = (name) => waiting.filter((step) => step.name === name).map((step) => step.about);
/** Whether the page may not show the present state yet. */
export const isBusy = () => isSaving() || (isStale && readingsUnderWay > 0);
export const isSaving = () => waiting.length > 0;
export const canUndo = () => !unconfirmed("undo").length && (isSaving() || Boolean(run.undo));

/** Takes back the step that is the last one now, even if it is still on its way, and never another in its place. */
export function undo() {
  if (!canUndo()) return;
  const target = waiting.at(-1)?.id ?? run.undo.step;
  act("undo", { target }, { title: "The undo", done: () => afterUndo.get(target)?.() });
}

/** `loader` reads what the page shows, and resolves to a function that puts it on show. */
export function follow(loader) {
  load = loader;
  return refresh();
}

/** Once a `run` elsewhere has given the pictures other names, nothing on the page can be trusted. */
function ofThisEdition(facts) {
  if (!run.edition || run.edition === facts.edition) return facts;
  location.reload();
  throw new Error("A new run has changed the photos.");
}

export async function refresh() {
  isStale = true;
  if (isSaving()) return;
  const [turn, steps, revision] = [++readings, stepsTaken, run.revision];
  const isOvertaken = () => turn !== readings || steps !== stepsTaken;
  readingsUnderWay += 1;
  redraw();
  try {
    const [facts, show] = await Promise.all([read("overview", { tab }).then(ofThisEdition), load()]);
    if (isOvertaken()) return;
    Object.assign(run, facts);
    show();
    [isStale, revisionShown] = [false, revision];
    if (!problem.isFromStep) problem.text = null;
  } catch (error) {
    if (!isOvertaken() && !(problem.text && problem.isFromStep)) Object.assign(problem, { text: error.message, isFromStep: false });
  } finally {
    readingsUnderWay -= 1;
    redraw();
  }
}

/** Notices what other tabs and programs do, follows work in the background, and recovers from a failed reading. */
async function watch() {
  if (load && !document.hidden && !isSaving() && !readingsUnderWay) {
    const facts = isStale ? null : await read("overview", { tab }).catch(() => null);
    if (!facts || facts.revision !== revisionShown || run.is_working) await refresh();
  }
  setTimeout(watch, run.is_working ? 500 : 1500);
}

setTimeout(watch, 1500);
addEventListener("beforeunload", (event) => isSaving() && event.preventDefault());
addEventListener("pagehide", () => fetch("api/leave", { method: "POST", body: JSON.stringify({ tab }), keepalive: true }).catch(() => {}));
