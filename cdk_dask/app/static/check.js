// Check: random pictures, judged blind, and what they say about the whole collection.

import { api, counted, fill, h, key, noPictures, oneAtATime, picture, run } from "./shared.js";

const ROUND = 30; // pictures
const MEASURES = {
  precision: ["Precision", "Of the concepts given, how many are right"],
  recall: ["Recall", "Of the concepts really there, how many are given"],
  f1: ["F1", "Both in one figure"],
};
const percent = (share) => `${Math.round(100 * share)}%`;

function range(figure, kind) {
  if (!figure) return h("td", h("small", "Nothing to judge yet"));
  const [span, dot] = [h("span"), h("i")];
  Object.assign(span.style, { left: percent(figure.low), right: percent(1 - figure.high) });
  dot.style.left = percent(figure.value);
  return h("td", h("b", percent(figure.value)), " ", h("small", `${percent(figure.low)} to ${percent(figure.high)}`), h(`div.range.${kind}`, span, dot));
}

function figures({ figures, images, skipped }) {
  const { gain } = figures;
  const [outcome, sentence] =
    gain?.low > 0 ? ["better", "The annotations are better than the tags alone."]
    : gain?.high < 0 ? ["worse", "The annotations are worse than the tags alone."]
    : ["unclear", "These pictures do not yet show whether the annotations beat the tags alone."];
  return h("div.result",
    h(`p.verdict.${outcome}`, sentence),
    h("table.figures",
      h("thead", h("tr", h("td"), h("th", "Annotations"), h("th", "Tags alone"))),
      h("tbody", Object.entries(MEASURES).map(([name, [title, meaning]]) =>
        h("tr", h("th", title, h("small", meaning)), range(figures[name], "ours"), range(figures[`tags_${name}`], "tags"))))),
    h("p.aside", `From ${counted(images, "random picture")}. Each range holds the whole collection’s figure about 19 times in 20, and narrows as you check more.`,
      skipped > 0 && ` The ${counted(skipped, "skipped picture")} are taken to be like the rest.`));
}

export async function check() {
  const alone = oneAtATime();
  const view = h("section.check");
  let state = await api("audit");
  let goal = Math.max(1, Math.ceil(state.result.images / ROUND)) * ROUND;

  const step = alone(async (name, values) => {
    state = await api(name, values);
    draw();
    scrollTo(0, 0);
  });
  const undo = () => state.last !== null && step("audit_undo", { id: state.last });
  const undoButton = () => h("button.quiet", { onclick: undo, disabled: state.last === null }, "Undo", key("U"));

  function sheet({ id, concepts }) {
    const boxes = concepts.map((value) => h("input", { type: "checkbox", value }));
    const send = (present) => step("audit_answer", { version: state.version, id, present });
    const done = () => send(boxes.filter((box) => box.checked).map((box) => box.value));
    view.keys = { enter: done, s: () => send(null), u: undo };
    return h("div.photo", picture(id, "large"),
      h("div",
        h("h1", "Tick all that this picture shows"),
        h("div.ticks", boxes.map((box) => h("label", box, h("bdi", box.value)))),
        h("div.choices",
          h("button.primary", { onclick: (event) => event.detail < 2 && done() }, "Next", key("Enter")),
          h("button", { onclick: (event) => event.detail < 2 && send(null) }, "Can’t tell", key("S"))),
        h("div.foot", undoButton(), h("p", { role: "status" }, `${state.result.images} of ${Math.min(goal, run.images)} checked`),
          h("progress", { value: state.result.images, max: Math.min(goal, run.images), ariaLabel: "Pictures checked" })),
        h("p.aside", "These pictures are drawn at random, to measure the annotations as they were last written. Your ticks only measure: the model never learns from them.")));
  }

  function draw() {
    const { question, result, earlier } = state;
    const isAsking = question !== null && result.images < goal;
    const hasFigures = Object.keys(result.figures).length > 0;
    view.keys = { u: undo };
    fill(view, noPictures(), isAsking && sheet(question),
      h("div.narrow",
        isAsking ? hasFigures && h("details", h("summary", "The result so far"), figures(result))
        : [hasFigures ? figures(result) : h("p.empty", "These pictures gave nothing to measure."),
          h("div.bar", undoButton(), question && h("button.primary", { onclick: () => ((goal += ROUND), draw()) }, `Check ${ROUND} more`))],
        earlier.map((each) => h("details", h("summary", `Earlier annotations, checked ${new Date(each.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`), figures(each)))));
  }

  draw();
  return view;
}
