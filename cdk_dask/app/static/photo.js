// One photo: its tags, its concepts, and the reasons for each.

import { answerButtons } from "./browse.js";
import { api, fill, h, noPictures, picture, place } from "./shared.js";

const NEAR_MISSES = 4;
const PARTS = {
  baseline: "How common it is",
  visual: "Pictures like this one",
  text: "How well its name fits the picture",
  context: "The other tags",
  "tag match": "A tag that names it, or none",
};

async function reasons(id, concept) {
  const why = await api("reasons", { id, concept });
  const longest = Math.max(1, ...Object.values(why.parts).map(Math.abs));
  const bar = ([part, value]) => {
    const length = h(`span.${value < 0 ? "against" : "for"}`);
    length.style.width = `${(50 * Math.abs(value)) / longest}%`;
    return h("tr", h("th", PARTS[part] ?? part), h("td", h("div.balance", length)), h("td", Math.abs(value) < 0.05 ? "" : value < 0 ? "against" : "for"));
  };
  const words = (sign) => Object.entries(why.keywords).filter(([, weight]) => weight * sign > 0).map(([word]) => word);
  const listed = (title, items) => items.length > 0 && h("p", `${title}: `, h("b", items.join(", ")));
  return [
    why.note && h("p", why.note),
    h("table", Object.entries(why.parts).map(bar)),
    listed("Tags that name it", why.matched), listed("Tags that speak for it", words(1)), listed("Tags that speak against it", words(-1)),
    h("p", `Together these gave ${why.score.toFixed(2)}, where ${why.cutoff.toFixed(2)} is needed. Answers that wait to be applied are not in this.`),
  ];
}

function conceptRow(id, { name, score, assigned, tagged, answer }) {
  const why = h("div.why", { hidden: true });
  async function toggle() {
    if (!why.hasChildNodes()) fill(why, await reasons(id, name));
    why.hidden = !why.hidden;
    button.ariaExpanded = !why.hidden;
  }
  const button = h("button.link", { onclick: toggle, ariaExpanded: false }, "Why?");
  const change = assigned === tagged ? null : assigned ? "added" : "doubted";
  return h("li",
    h("div.line", h("span", h("a", { href: place("concept", { name }) }, name), change && h(`span.label.${change}`, change)),
      h("small", { title: "Score" }, score.toFixed(2)), button, answerButtons(id, name, answer)),
    why);
}

export async function photo({ id }) {
  const { tags, concepts } = await api("photo", { id });
  const rows = (some) => h("ul.rows", some.map((concept) => conceptRow(id, concept)));
  const [assigned, others] = [true, false].map((wanted) => concepts.filter((concept) => concept.assigned === wanted));
  const isNear = (concept, at) => at < NEAR_MISSES || concept.tagged || concept.answer !== null;
  const far = others.filter((concept, at) => !isNear(concept, at));
  return h("section", noPictures(), h("button.link.back", { onclick: () => history.back() }, "← Back"),
    h("div.photo",
      h("div", picture(id, "large"), h("h1", h("bdi", id)),
        tags.length ? h("ul.chips", { ariaLabel: "Its own tags" }, tags.map(({ text, names }) => h("li", h(names ? "mark" : "bdi", text)))) : h("p.aside", "It has no tags."),
        tags.some(({ names }) => names) && h("p.aside", "Its own tags. The marked ones name a concept.")),
      h("div",
        h("h2", "Assigned"), assigned.length ? rows(assigned) : h("p.aside", "No concept."),
        others.length > 0 && [h("h2", "Not assigned"), rows(others.filter(isNear))],
        far.length > 0 && h("details", h("summary", `${far.length} less likely`), rows(far)))));
}
