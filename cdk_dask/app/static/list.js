// A list of pictures. What is on show keeps its place while answers change it, so that nothing moves under the hand.

import { h } from "./dom.js";
import { answerButtons, empty, learn, number, pairOf, photoLink, score } from "./parts.js";
import { read, refresh } from "./server.js";

export const PAGE = 48;

/** `source` names the list to the server. `memory` outlasts Back and a reload. */
export function pictureList(source, memory, { tile = judgedTile, nothing = "There are none.", patience } = {}) {
  const list = { items: [], total: 0, waiting: 0 };
  const wanted = () => memory[source.kind] ?? PAGE;
  const hasChanged = () => list.items.some((item) => !item.listed);

  list.load = async () => {
    const shown = list.items.map(({ id, concept }) => [id, concept]);
    const found = await read("pictures", { source, shown, more: Math.max(wanted() - shown.length, 0) }, patience);
    return () => learn(Object.assign(list, found).items);
  };

  const more = () => ((memory[source.kind] = list.items.length + PAGE), refresh());
  const tidy = () => ((list.items = list.items.filter((item) => item.listed)), refresh());

  list.draw = () => [
    list.items.length ? h("ul.tiles", list.items.map(tile)) : empty(nothing),
    h("div.more",
      list.waiting > 0 && h("button", { onclick: more }, "Show more ", h("small", `${number(list.waiting)} left`)),
      hasChanged() && h("button.quiet", { onclick: tidy }, "Hide those that have left this list")),
  ];
  return list;
}

export function stateLabel({ assigned, tagged }) {
  if (assigned) return tagged ? h("span.label.kept", "assigned") : h("span.label.added", "added");
  return tagged ? h("span.label.doubted", "doubted") : h("span.label", "not assigned");
}

export function judgedTile(item, caption) {
  if (item.concept === null) return plainTile(item); // Its concept has gone.
  return h(`li.subject${item.listed ? "" : ".left"}`, { key: pairOf(item) },
    photoLink(item.id, item.concept), stateLabel(item), h("span.label.score", { title: "Score" }, score(item)),
    typeof caption === "string" && h("p.name", h("bdi", caption)),
    answerButtons(item));
}

/** For lists of several concepts. */
export const namedTile = (item) => judgedTile(item, item.concept);
export const plainTile = ({ id }) => h("li", { key: id }, photoLink(id), h("p.name", { title: id }, h("bdi", id)));
