// Apply: refit with the answers, and follow its progress.

import { api, counted, fill, h, run, showProgress } from "./shared.js";

export async function apply() {
  const view = h("section.narrow.apply");

  async function follow(progress) {
    if (progress.state === "done") {
      showProgress(await api("overview"));
      progress = await api("applying");
    }
    draw(progress);
    if (progress.state === "running") setTimeout(async () => view.isConnected && follow(await api("applying")), 500);
  }

  function draw({ state, seconds, lines = [], new_concepts: added }) {
    const waiting = [run.unapplied > 0 && counted(run.unapplied, "answer"), added.length > 0 && counted(added.length, "new concept")].filter(Boolean);
    fill(view,
      h("h1", waiting.length ? `Waiting to be applied: ${waiting.join(" and ")}` : "The files hold all your answers"),
      added.length > 0 && h("ul.chips", added.map((name) => h("li", h("bdi", name)))),
      h("p", "Your answers are saved, and Browse already shows their effect. Apply trains the model again with them, then rewrites the annotations and the report in this run’s folder. Your pictures are not touched, and you can go on answering meanwhile."),
      h("button.primary", { disabled: state === "running", onclick: async () => follow(await api("apply")) }, "Apply"),
      h("div", { role: "status" },
        state === "running" && [h("p", `Working, ${Math.round(seconds)} s so far.`), h("progress", { ariaLabel: "Applying" })],
        state === "done" && h("p.verdict.better", "Done. The annotations and the report were rewritten. ", h("a", { href: "#check" }, "Check how good they are")),
        state === "failed" && h("p.verdict.worse", "That did not work. Your answers are safe.")),
      lines.length > 0 && h("pre", lines.join("\n")));
  }

  await follow(await api("applying"));
  return view;
}
