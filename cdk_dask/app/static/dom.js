// Views describe the page, and `patch` makes it so. Elements are built, never parsed, so users' text stays text.
// An element that stays keeps its focus, its picture and a click that is under way.

const described = new WeakMap();
let drawPage = () => {};
let isDue = false;

/** An element. One with another `key` is another element, whatever its place. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...properties } = parts[0]?.constructor === Object ? parts.shift() : {};
  return new Description(tag, key, { className: classes.join(" "), ...properties }, parts);
}

class Description {
  constructor(tag, key, properties, children) {
    Object.assign(this, { tag, key, properties, children });
  }
}

export function patch(parent, ...children) {
  const old = new Map([...parent.childNodes].map((node) => [described.get(node)?.identity ?? node, node]));
  const nodes = identified(children, "").map(([identity, child]) => {
    const node = old.get(identity) ?? (child.tag ? document.createElement(child.tag) : new Text());
    old.delete(identity);
    update(node, identity, child);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** What is false or missing is left out but keeps its place, so that its neighbours stay the same elements. */
function identified(children, path) {
  return children.flatMap((child, at) => {
    if (Array.isArray(child)) return identified(child, `${path}${at}.`);
    return child === false || child == null ? [] : [[`${path}${child.key ?? at} ${child.tag}`, child]];
  });
}

function update(node, identity, child) {
  const before = described.get(node)?.properties ?? {};
  described.set(node, { identity, properties: child.properties });
  if (!child.tag) return node.data === String(child) || (node.data = child);
  for (const name of Object.keys({ ...before, ...child.properties })) {
    const value = child.properties[name];
    if (name === "style" || name === "dataset") Object.assign(node[name], value);
    else if (name.startsWith("on")) node[name] = value && ((event) => void (value(event), redraw()));
    else if (name !== "paint" && value !== (["value", "checked"].includes(name) ? node : before)[name]) node[name] = value ?? null;
  }
  patch(node, child.children);
  child.properties.paint?.(node);
}

export function drawWith(draw) {
  drawPage = draw;
}

/** Follows every event handler and every reply. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    drawPage();
  });
}
