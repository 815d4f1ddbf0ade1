// What every view uses. Elements are built, never parsed, so users' text cannot become markup.

/** The run's facts, as the server last gave them. */
export const run = {};

export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (parts[0]?.constructor === Object) Object.assign(element, parts.shift());
  return fill(element, ...parts);
}

/** Replaces the children. Lists are flattened, and what is false or missing is left out. */
export function fill(element, ...parts) {
  element.replaceChildren(...parts.flat(2).filter((part) => part !== false && part != null));
  return element;
}

export async function api(name, body = {}) {
  const response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error(
      "The app has stopped, so that did not go through. Every answer before it is saved. " +
        "Start cdk-dask serve again, and open the address that it prints.",
    );
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function showProblem(message) {
  Object.assign(document.querySelector("#problem"), { textContent: message ?? "", hidden: !message });
}

export function showProgress({ answers, unapplied }) {
  Object.assign(run, { answers, unapplied });
  Object.assign(document.querySelector("#unapplied"), { textContent: number(unapplied), hidden: !unapplied });
}

/** Wraps functions so that one runs at a time. A call meanwhile is dropped: it was about the last picture. */
export function oneAtATime() {
  let busy = false;
  return (work) => async (...values) => {
    if (busy) return;
    busy = true;
    try {
      showProblem(null);
      await work(...values);
    } finally {
      busy = false;
    }
  };
}

export async function saveAnswer(id, concept, present) {
  const saved = await api("answer", { id, concept, present });
  run.saves = (run.saves ?? 0) + 1;
  showProgress(saved);
  return saved.earlier;
}

export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const place = (view, values = {}) => `#${view}?${new URLSearchParams(values)}`;
export const pictureUrl = (id, size) => `picture/${size}?${new URLSearchParams({ id })}`;
export const key = (text) => h("kbd", { ariaHidden: "true" }, text);

export function picture(id, size) {
  const frame = h(`div.frame.${size}`);
  const standIn = () => fill(frame, h("p.absent", h("bdi", id), run.has_pictures && h("small", "The picture cannot be read")));
  if (!run.has_pictures) return standIn();
  return fill(frame, h("img", { src: pictureUrl(id, size), alt: id, loading: size === "small" ? "lazy" : "eager", onerror: standIn }));
}

export function noPictures() {
  return (
    !run.has_pictures &&
    h("p.notice", "This collection was made from features, so there are no pictures to show. If you have them, start the app with ", h("code", "--images FOLDER"), ".")
  );
}
