// One photo: its tags, its concepts, and why it has them.

import { h, redraw } from "./dom.js";
import { stateLabel } from "./list.js";
import { answerButtons, back, learn, noPictures, picture, place, plain, score } from "./parts.js";
import { read } from "./server.js";

const NEAR_MISSES = 4;
const MOST_ROWS = 100;

/** Dims all but the cells where the concept was seen, and draws their outline. It lies over the picture. */
function paintRegion(canvas, cells) {
  const image = canvas.parentElement?.querySelector("img");
  if (!image?.naturalWidth) return setTimeout(() => canvas.isConnected && paintRegion(canvas, cells), 50);
  const scale = 700 / Math.max(image.naturalWidth, image.naturalHeight);
  Object.assign(canvas, { width: scale * image.naturalWidth, height: scale * image.naturalHeight });
  const pen = canvas.getContext("2d");
  const x = (column) => Math.round((column * canvas.width) / cells[0].length);
  const y = (row) => Math.round((row * canvas.height) / cells.length);
  Object.assign(pen, { fillStyle: "#000a", strokeStyle: "#ffd23f", lineWidth: 3, lineCap: "round" });
  cells.forEach((line, row) => line.forEach((isIn, column) => {
    const [left, top, right, bottom] = [x(column), y(row), x(column + 1), y(row + 1)];
    if (!isIn) return pen.fillRect(left, top, right - left, bottom - top);
    const edges = [[line[column - 1], left, top, left, bottom], [line[column + 1], right, top, right, bottom],
      [cells[row - 1]?.[column], left, top, right, top], [cells[row + 1]?.[column], left, bottom, right, bottom]];
    for (const [isInside, x0, y0, x1, y1] of edges) if (!isInside) pen.moveTo(x0, y0), pen.lineTo(x1, y1);
  }));
  pen.stroke();
}

export function photo({ id, concept = null }) {
  let [tags, items, order, near] = [[], new Map(), null, 0];
  let [asked, why, text, showsAll] = [concept, null, "", false];

  async function load() {
    const found = await read("photo", { id });
    return () => {
      tags = found.tags;
      items = new Map(found.items.map((item) => [item.concept, item]));
      learn(found.items);
      if (order?.length !== items.size || order.some((name) => !items.has(name))) arrange(found.items);
      if (items.has(asked)) explain(asked);
    };
  }

  /** Once, so that a row does not move when it is answered. */
  function arrange(all) {
    const misses = all.filter((item) => !item.assigned).slice(0, NEAR_MISSES);
    const isNear = (item) => item.assigned || item.tagged || item.answer !== null || item.concept === concept || misses.includes(item);
    order = all.toSorted((a, b) => b.assigned - a.assigned || isNear(b) - isNear(a)).map((item) => item.concept);
    near = all.filter(isNear).length;
  }

  async function explain(name) {
    if (name !== asked) why = null;
    asked = name;
    const found = name && (await read("why", { id, concept: name }).catch((error) => ({ sentence: error.message })));
    if (name === asked) why = found;
    redraw();
  }

  const row = (item) =>
    h(`li${item.assigned ? ".assigned" : ""}`, { key: item.concept },
      h("span", h("a", { href: place("concept", { name: item.concept }) }, h("bdi", item.concept)), stateLabel(item)),
      h("small", { title: "Score" }, score(item)),
      h("button.link", { ariaExpanded: asked === item.concept, onclick: () => explain(asked === item.concept ? null : item.concept) }, "Why?"),
      answerButtons(item));

  function draw() {
    const far = order.slice(near).filter((name) => plain(name).includes(plain(text)));
    const rows = (names) => h("ul.rows", names.map((name) => row(items.get(name))));
    return h("section", noPictures(), back(),
      h("div.photo.subject",
        h("div.shown",
          picture(id, "large", why?.region && h("canvas.region", { role: "img", ariaLabel: `Where ${asked} was seen`, paint: (canvas) => paintRegion(canvas, why.region) })),
          h("p.why", { ariaLive: "polite" }, why?.sentence ?? h("span.faint", asked ? "Looking for the reason…" : "Press “Why?” beside a concept for its reason."))),
        h("div",
          h("h1", h("bdi", id)),
          rows(order.slice(0, near)),
          order.length > near && (!showsAll ? h("button.link.spaced", { onclick: () => (showsAll = true) }, `${order.length - near} less likely concepts`)
          : [h("div.search.spaced", h("input", { type: "search", value: text, ariaLabel: "Find a concept", placeholder: "Find a concept", oninput: ({ target }) => (text = target.value) })),
            rows(far.slice(0, MOST_ROWS))]),
          h("h2", "Its own tags"),
          tags.length ? h("ul.chips", tags.map((tag) => h("li", h(tag.names ? "mark" : "bdi", tag.text)))) : h("p.aside", "It has none."),
          tags.some((tag) => tag.names) && h("p.aside", "The marked ones name a concept."))));
  }
  return { load, draw };
}
