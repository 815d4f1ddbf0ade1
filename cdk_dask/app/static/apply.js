// Apply: what the answers would change in the files, the refit, and what it did change.

import { h } from "./dom.js";
import { pictureList } from "./list.js";
import { back, counted, number, photoLink, place } from "./parts.js";
import { act, isSaving, read, run } from "./server.js";

const CONCEPTS = 20;
const VERBS = { pending: ["to add", "to remove"], applied: ["added", "removed"] };

function table(when, rows, memory) {
  const shown = memory[when] ?? CONCEPTS;
  const side = (concept, { count, ids }, isAdded) =>
    h("div", count > 0 && [
      h(`a.${isAdded ? "gain" : "loss"}`, { href: place("changes", { when, concept, kind: isAdded ? "added" : "removed" }) }, `${isAdded ? "+" : "−"}${number(count)} ${VERBS[when][+!isAdded]}`),
      run.has_pictures && h("div.strip", ids.map((id) => photoLink(id, concept)))]);
  return [
    h(`ul.changes.${when}`, rows.slice(0, shown).map(({ concept, added, removed }) =>
      h("li", { key: concept }, h("b", h("bdi", concept)), side(concept, added, true), side(concept, removed, false)))),
    rows.length > shown && h("div.more", h("button", { onclick: () => (memory[when] = shown + CONCEPTS) }, "Show more concepts")),
  ];
}

/** Such as "add 3 keywords and remove 2 keywords". */
function totals(rows, ...verbs) {
  const sums = ["added", "removed"].map((side) => rows.reduce((total, row) => total + row[side].count, 0));
  return sums.flatMap((sum, at) => (sum ? [`${verbs[at]} ${counted(sum, "keyword")}`] : [])).join(" and ");
}

export function apply(_, memory) {
  let state;
  const load = () => read("applying").then((found) => () => (state = found));

  function outcome(isDue) {
    const { applied, rewritten, seconds, lines, reason } = state;
    if (state.state === "running") return [h("p", `Working, ${Math.round(seconds)} s so far. You can go on answering meanwhile.`), h("progress", { ariaLabel: "Applying" }), h("p.aside", lines.at(-1))];
    if (state.state === "failed") return [h("p.verdict.worse", h("b", "That did not work. Your answers are safe."), reason), h("details", h("summary", "Details"), h("pre", lines.join("\n")))];
    if (state.state !== "done" || isDue) return null;
    if (!rewritten.length) return h("p.verdict", h("b", "There was nothing to do, so the files were left as they were."));
    return h("p.verdict.better", h("b", `Done. Rewritten: the ${rewritten.join(" and the ")}.`),
      applied.length ? `That ${totals(applied, "added", "removed")}. ` : "No keyword changed. ",
      h("a", { href: "#check" }, "Check how good they are"), ", or ", h("a", { href: "#write" }, "write them to your photos"), ".");
  }

  function draw() {
    const { pending, applied, edits, is_current, obstacle } = state;
    const waits = [run.unapplied > 0 && counted(run.unapplied, "answer"), edits.length > 0 && `${counted(edits.length, "change")} to the concepts`].filter(Boolean);
    const isDue = waits.length > 0 || !is_current;
    return h("section.medium.apply",
      h("div.bar",
        h("h1", waits.length ? `Waiting to be applied: ${waits.join(" and ")}` : isDue ? "The files are not up to date" : run.answers ? "The files hold all your answers" : "There is nothing to apply yet"),
        h("button.primary", { disabled: !isDue || state.state === "running" || isSaving(), onclick: () => act("apply", {}) }, "Apply")),
      h("p.aside", "Apply writes the annotations and the report in this run’s folder again, with your answers. It does not touch your photos."),
      obstacle && h("p.notice", obstacle),
      h("div.outcome", { ariaLive: "polite" }, outcome(isDue)),
      edits.length > 0 && [h("h2", "Concepts"), h("ul.chips", edits.map(({ name, waits }) => h("li", h("span", h("bdi", name), " ", h("small", waits))))),
        h("p.aside", "With other concepts the model is trained again, so more may change than is shown here.")],
      run.unapplied > 0 && [h("h2", pending.length ? `Your answers ${totals(pending, "add", "remove")}` : "Your answers change scores, but no keyword"), table("pending", pending, memory)],
      applied.length > 0 && [h("h2", "What the last Apply changed"), table("applied", applied, memory)]);
  }
  return { load, draw };
}

export function changes({ when, concept, kind }, memory) {
  const list = pictureList({ kind: when, concept, added: kind === "added" }, memory);
  const draw = () =>
    h("section", back("#apply"), h("h1.pinned", h("bdi", concept), `: ${counted(list.total, "photo")} ${VERBS[when][+(kind !== "added")]}`),
      h("p.aside", "Each label says how the photo stands now. You can correct any of them here."), list.draw());
  return { load: list.load, draw };
}
