// Which clicks and keys count. Every view goes through these rules, and has none of its own.
//
// 1. A key only presses a button that is in sight, the one with that `data-key`. Typing is not a command.
// 2. The second half of a double click, and a key that is held down, press nothing.
// 3. A control that `judges` the picture of its `subject` waits until that has been on show long enough to be seen.
//    One that `passes` it waits as long, but needs no picture.

const GLANCE = 350; // ms; quicker than anyone judges a picture, and slower than a double press
const TYPING = 1000; // ms after a letter that is no command, in which the next is taken for part of a word
const since = new WeakMap(); // when a subject or a picture came on show
let typedAt = -Infinity;
let timer;

function shownAt(element) {
  if (!since.has(element)) since.set(element, performance.now());
  return since.get(element);
}

function opensAt(control) {
  const subject = control.closest(".subject");
  if (control.matches(".passes")) return shownAt(subject) + GLANCE;
  const picture = subject.querySelector("img, .tags-only");
  const isThere = picture && (picture.tagName !== "IMG" || (picture.complete && picture.naturalWidth > 0));
  return isThere ? shownAt(picture) + GLANCE : Infinity;
}

/** Shows which controls still wait. Call it whenever the page or a picture has changed. */
export function markWaiting() {
  const now = performance.now();
  let next = Infinity;
  for (const control of document.querySelectorAll(".judges, .passes")) {
    const time = opensAt(control);
    control.ariaDisabled = time > now ? "true" : null;
    if (time > now) next = Math.min(next, time);
  }
  clearTimeout(timer);
  if (next < Infinity) timer = setTimeout(markWaiting, next - now + 1);
}

// An event's own time counts, since a busy page may handle it long after.
const isEarly = (control, event) => control.matches(".judges, .passes") && event.timeStamp < opensAt(control);

function isInSight(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

addEventListener("click", (event) => {
  const control = event.target.closest("button, label, input[type=checkbox], a");
  if (control && (event.detail > 1 || isEarly(control, event))) {
    event.preventDefault();
    event.stopPropagation();
  } else if (control?.matches("button") && event.detail === 1) {
    document.querySelector("main").focus({ preventScroll: true }); // or the next Enter would press it again
  }
}, true);

addEventListener("keydown", (event) => {
  const { target, key, timeStamp } = event;
  if (!key || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("textarea, select, input:not([type=checkbox])") && key !== "Escape") {
    typedAt = key.length === 1 ? timeStamp : -Infinity;
    return;
  }
  const pressesFocused = key === " " || (key === "Enter" && target.matches("button, summary, a"));
  if (pressesFocused) return event.repeat && target.matches("button, input") && event.preventDefault();
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key.toLowerCase());
  if (key.length === 1 && (!button || timeStamp - typedAt < TYPING)) {
    if (!button && /\p{L}/u.test(key)) typedAt = timeStamp;
    return;
  }
  if (!button) return;
  event.preventDefault();
  if (event.repeat || isEarly(button, event)) return;
  const parts = button.matches(".judges") ? [button.closest(".subject").querySelector(".frame"), button] : [];
  if (parts.every(isInSight)) button.click();
  else for (const part of parts) part.scrollIntoView({ block: "nearest" });
});

document.addEventListener("load", markWaiting, true);
