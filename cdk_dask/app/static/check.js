// Check: random pictures, judged blind, and what they say about the whole collection.

import { h } from "./dom.js";
import { counted, empty, hint, noPictures, picture } from "./parts.js";
import { act, read, run, tab, unconfirmed } from "./server.js";

const MEASURES = {
  f1: ["Overall (F1)", "Both of the below in one figure"],
  precision: ["Precision", "Of the concepts given, how many are right"],
  recall: ["Recall", "Of the concepts really there, how many are given"],
};
const percent = (share) => `${Math.round(100 * share)}%`;
const drafts = new Map(); // the ticks, by check and picture; they outlast Undo and a visit to another page

function range(figure, kind) {
  if (!figure) return h("td", h("small", "Nothing to judge yet"));
  return h("td", h("b", percent(figure.value)), " ", h("small", `${percent(figure.low)} to ${percent(figure.high)}`),
    h(`div.range.${kind}`, h("span", { style: { left: percent(figure.low), right: percent(1 - figure.high) } }), h("i", { style: { left: percent(figure.value) } })));
}

const outcome = (title, { figures, images, skipped, verdict }) =>
  h("div.result", h("h2", title),
    h(`p.verdict.${verdict.outcome}`, h("b", verdict.headline), verdict.detail),
    h("table.figures",
      h("thead", h("tr", h("td"), h("th", "Annotations"), h("th", "Tags alone"))),
      h("tbody", Object.entries(MEASURES).map(([name, [title, meaning]]) =>
        h("tr", h("th", title, h("small", meaning)), range(figures[name], "ours"), range(figures[`tags_${name}`], "tags"))))),
    h("p.aside", `From ${counted(images, "random picture")}. Each range holds the whole collection’s figure about 19 times in 20, and narrows as you check more.`,
      skipped > 0 && ` What you skipped, ${counted(skipped, "picture")}, is taken to be like the rest.`));

export function check() {
  let [state, goal, isRenewed] = [null, 0, false];

  async function load() {
    const found = await read("audit", { tab });
    return () => {
      if (found.version !== state?.version) goal = Math.max(1, Math.ceil(found.result.images / found.round)) * found.round;
      isRenewed ||= state !== null && found.version !== state.version;
      state = found;
    };
  }

  function sheet({ id, concepts }) {
    const { version, result } = state;
    const key = `${version} ${id}`;
    const ticks = drafts.get(key) ?? drafts.set(key, new Set()).get(key);
    const isSent = state.isSent || unconfirmed("audit_answer").includes(key);
    const send = (present) => act("audit_answer", { version, id, present }, { title: "That picture’s ticks", about: key, done: () => (state.isSent = true), undone: () => (state.isSent = false) });
    const box = (name) =>
      h("label.judges", h("input.judges", { type: "checkbox", checked: ticks.has(name), disabled: isSent, onchange: ({ target }) => (target.checked ? ticks.add(name) : ticks.delete(name)) }), h("bdi", name));
    const total = Math.min(goal, run.images);
    return h("div.sheet.subject", { key },
      picture(id, "large"),
      // The buttons follow the last box, so that none can be passed over unseen.
      h("div.reply",
        isRenewed && !result.images && h("p.notice", "The annotations have changed, so a new check has begun."),
        h("h1", "Tick all that this picture shows"),
        h("div.ticks", concepts.map(box)),
        h("div.choices",
          h("button.primary.judges", { disabled: isSent, dataset: { key: "enter" }, onclick: () => send([...ticks]) }, ticks.size ? "Next" : "None of these", hint("Enter")),
          h("button.passes", { disabled: isSent, onclick: () => send(null) }, "Can’t tell")),
        h("div.status", h("span.progress", h("progress", { max: total, value: result.images, ariaHidden: "true" }), h("small", `${result.images} of ${total} checked`)),
          result.verdict && h("small", `So far: F1 ${percent(result.figures.f1?.value ?? 0)}, the tags ${percent(result.figures.tags_f1?.value ?? 0)}`)),
        h("p.aside", "These pictures are drawn at random, to measure the annotations as they were last written. Your ticks only measure: the model never learns from them.")));
  }

  function draw() {
    const { question, result, earlier, round } = state;
    const isAsking = question !== null && result.images < goal;
    const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    return h("section.check", noPictures(),
      isAsking && sheet(question),
      h("div.narrow",
        run.unapplied > 0 && h("p.notice", `This leaves out ${counted(run.unapplied, "answer")} that you gave since. `, h("a", { href: "#apply" }, "Apply"), " first to measure their effect."),
        result.verdict ? outcome(isAsking ? "The result so far" : "The result", result) : !isAsking && empty("These pictures gave nothing to measure."),
        !isAsking && question && h("div.more", h("button.primary", { onclick: () => (goal = result.images + round) }, `Check ${round} more`)),
        earlier.map((each) => outcome(`Earlier annotations, checked ${when(each.time)}`, each))));
  }
  return { load, draw };
}
