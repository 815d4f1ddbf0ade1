// Browse: the concepts, one concept's images, and search.

import { api, counted, fill, h, noPictures, number, oneAtATime, picture, place, run, saveAnswer } from "./shared.js";

const LISTS = {
  assigned: ["Assigned", "Every image that is believed to show it."],
  added: ["Added", "Believed to show it, though no tag says so."],
  doubted: ["Doubted", "A tag says so, but the picture does not seem to show it."],
  others: ["Not assigned", "Every other image. The first of them only just missed."],
};

function searchBox(text = "") {
  const input = h("input", { type: "search", value: text, required: true, maxLength: 200, ariaLabel: "Search",
    placeholder: run.no_search ? "Find a photo by its name" : "Describe a picture, or give its name" });
  const submit = (event) => {
    event.preventDefault();
    if (input.value.trim()) location.hash = place("search", { text: input.value.trim() });
  };
  return h("form.search", { onsubmit: submit }, input, h("button.primary", "Search"));
}

const back = () => h("a.back", { href: "#browse" }, "← All concepts");
const tile = (id, ...below) => h("li", h("a", { href: place("photo", { id }), title: id }, picture(id, "small")), below);
const namedTile = (id) => tile(id, h("p.under.name", id));

/** Yes and No, which show the standing answer. Pressing that one again withdraws it. */
export function answerButtons(id, concept, answer, afterwards = () => {}) {
  const choose = oneAtATime()(async (present) => {
    const wanted = answer === present ? null : present;
    await saveAnswer(id, concept, wanted);
    answer = wanted;
    draw();
    await afterwards();
  });
  const [yes, no] = [h("button.yes", { onclick: () => choose(true) }, "Yes"), h("button.no", { onclick: () => choose(false) }, "No")];
  const draw = () => ([yes.ariaPressed, no.ariaPressed] = [answer === true, answer === false]);
  draw();
  return h("span.choices.small", { role: "group", ariaLabel: `Does it show ${concept}?` }, yes, no);
}

export async function browse() {
  const concepts = (await api("concepts")).sort((a, b) => b.assigned - a.assigned);
  const link = (concept, kind, text) => h("a", { href: place("concept", { name: concept.name, kind }) }, text);
  const row = (concept) =>
    h("tr", h("th", { scope: "row" }, link(concept, "assigned", concept.name)),
      ["assigned", "added", "doubted"].map((kind) => h("td", link(concept, kind, number(concept[kind])))),
      h("td", number(concept.answers)));
  return h("section.narrow",
    searchBox(),
    h("p.aside", h("b", "Added"), " images have no tag for the concept. ", h("b", "Doubted"), " ones have the tag, but do not seem to show it."),
    h("table.concepts", h("thead", h("tr", ["Concept", "Images", "Added", "Doubted", "Answers"].map((title) => h("th", title)))), h("tbody", concepts.map(row))));
}

export async function concept({ name, kind = "assigned", order = kind === "doubted" ? "lowest" : "highest" }) {
  const [tabs, tiles, seen] = [h("nav.switch"), h("ul.tiles"), []];
  const load = oneAtATime()(async () => {
    const page = await api("concept", { name, kind, lowest_first: order === "lowest", seen });
    seen.push(...page.images.map((image) => image.id));
    tiles.append(...page.images.map(({ id, score, change, answer }) =>
      tile(id, change && h(`span.label.${change}`, change), h("p.under", h("span", { title: "Score" }, score.toFixed(2)), answerButtons(id, name, answer)))));
    fill(tabs, Object.entries(LISTS).map(([each, [title]]) =>
      h("a", { href: place("concept", { name, kind: each }), ariaCurrent: each === kind }, title, " ", h("small", number(page.counts[each])))));
    more.hidden = !page.more;
  });
  const more = h("button.more", { onclick: load }, "Show more");
  await load();
  const other = order === "lowest" ? "highest" : "lowest";
  return h("section",
    noPictures(), back(),
    h("div.bar", h("h1", h("bdi", name)), h("a.button", { href: place("answer", { concept: name }) }, "Answer questions about it")),
    tabs,
    h("p.aside", LISTS[kind][1], ` The number is the score: the higher, the surer. The ${order} come first; `,
      h("a", { href: place("concept", { name, kind, order: other }) }, `show the ${other} first`), "."),
    seen.length ? tiles : h("p.empty", "There are none."), more);
}

function conceptForm(text) {
  const name = h("input", { value: text, required: true, maxLength: 200, ariaLabel: "The new concept's name" });
  const submit = async (event) => {
    event.preventDefault();
    await api("add_concept", { name: name.value.trim(), description: text });
    form.replaceWith(h("p.notice", h("bdi", name.value), " is now in the list of concepts. ", h("a", { href: "#apply" }, "Apply"), " finds it in every image."));
  };
  const form = h("form.search.keep", { onsubmit: submit }, h("span", "Keep this search as a concept, named"), name, h("button", "Add concept"));
  return form;
}

export async function search({ text }) {
  const named = await api("named", { text });
  const described = h("div", h("p.empty", run.no_search ?? "Looking through the pictures. The first search takes some seconds."));
  if (!run.no_search) {
    api("search", { text }).then(
      (ids) => fill(described, h("h2", "Pictures that fit these words best"), conceptForm(text), h("ul.tiles", ids.map(namedTile))),
      (error) => fill(described, h("p.empty", error.message)),
    );
  }
  const shown = named.ids.length < named.count ? `, of which these are the first ${named.ids.length}` : "";
  return h("section", back(), searchBox(text),
    (named.count > 0 || Boolean(run.no_search)) && [h("h2", `${counted(named.count, "photo")} with this in the name${shown}`), h("ul.tiles", named.ids.map(namedTile))],
    described);
}
