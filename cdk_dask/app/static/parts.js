// What several views show: pictures, answers and small words.

import { h } from "./dom.js";
import { act, run, unconfirmed } from "./server.js";

export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
export const pictureUrl = (id, size) => `picture/${size}?${new URLSearchParams({ id, edition: run.edition })}`;
export const score = (item) => item.score?.toFixed(2) ?? "low";
export const hint = (text) => h("kbd", { ariaHidden: "true" }, text);
export const empty = (...words) => h("p.empty", ...words);

export function place(view, values = {}) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value != null));
  return query.size ? `#${view}?${query}` : `#${view}`;
}

/** Back to where the person came from, or else to the page `otherwise`. */
export const back = (otherwise = "#browse") =>
  h("a.back", { href: otherwise, onclick: (event) => history.state?.depth > 0 && (event.preventDefault(), history.back()) }, "← Back");

export const switcher = (choices) =>
  h("nav.switch", choices.map(([href, isCurrent, ...title]) => h("a", { href, ariaCurrent: isCurrent }, title)));

const unreadable = new Set();

export function picture(id, size, ...over) {
  const retry = (event) => (event.preventDefault(), unreadable.clear());
  return h(`div.frame.${size}`, { key: id },
    !run.has_pictures ? h("p.absent.tags-only", h("bdi", id))
    : unreadable.has(id) ? h("p.absent", h("small", "This picture cannot be shown."), h("button.link", { onclick: retry }, "Try again"))
    : [h("img", { loading: size === "small" ? "lazy" : "eager", src: pictureUrl(id, size), alt: id, onerror: () => unreadable.add(id) }), over]);
}

export const photoLink = (id, concept) => h("a.photo-link", { href: place("photo", { id, concept }), title: id }, picture(id, "small"));

export const noPictures = () =>
  !run.has_pictures &&
  h("p.notice", "This collection was made from features, so there are no pictures to show. If you have them, start the app with ", h("code", "--images FOLDER"), ".");

/** A concept's answers so far, and whether more would help. */
export function progress({ answers, goal, is_settled }) {
  const words = is_settled ? "More answers will add little" : answers < goal ? `${answers} of ${goal} answers` : `${answers} answers; more still help`;
  const value = is_settled ? goal : Math.min(answers, 0.9 * goal);
  return h(`span.progress${is_settled ? ".settled" : ""}`, h("progress", { max: goal, value, ariaHidden: "true" }), h("small", words));
}

// Answers. Every view shows the same one for a pair: the last that was given here, or else the server's.

const confirmed = new Map();
export const pairOf = ({ id, concept }) => JSON.stringify([id, concept]);

export function learn(items) {
  for (const item of items) confirmed.set(pairOf(item), item.answer);
}

export function answerOf(item) {
  const pair = pairOf(item);
  const sent = unconfirmed("answer").findLast((about) => about.pair === pair);
  return sent ? sent.present : confirmed.get(pair) ?? null;
}

/** The server refuses it if the answer that it would replace is not the one that this page knows. */
export function answer(item, present, { asked = false, undone } = {}) {
  const { id, concept } = item;
  const pair = pairOf(item);
  if (answerOf(item) === present) return;
  let replaces;
  const values = () => ({ id, concept, present, asked, replaces: (replaces = confirmed.get(pair) ?? null) });
  return act("answer", values, {
    title: `Your answer about “${concept}”`,
    about: { pair, present },
    done: () => confirmed.set(pair, present),
    undone: () => (confirmed.set(pair, replaces), undone?.()),
  });
}

export function answerButtons(item) {
  const given = answerOf(item);
  return h("span.choices.small", { role: "group", ariaLabel: `Does it show ${item.concept}?` },
    h("button.yes.judges", { ariaPressed: given === true, onclick: () => answer(item, true) }, "Yes"),
    h("button.no.judges", { ariaPressed: given === false, onclick: () => answer(item, false) }, "No"),
    h("button.clear", { disabled: given === null, ariaLabel: "Withdraw", title: "Withdraw this answer", onclick: () => answer(item, null) }, "×"));
}
