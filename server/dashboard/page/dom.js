// Elements are built from nodes and never from markup, so the names of keys and
// hosts stay text.

export const byId = (id) => document.getElementById(id);

const nodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

const builder = (namespace) => (tag, attributes, ...children) => {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
};

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

// show gives parent these children by changing only what differs, which keeps
// focus, selection, scrolling and animations through each refresh.
export function show(parent, ...children) {
  const wanted = document.createDocumentFragment();
  wanted.append(...nodes(children));
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.peer;
  patch(parent, wanted);
  // The focus belongs to a peer, not to a place in a list.
  if (focused && document.activeElement.dataset.peer !== focused) parent.querySelector(`[data-peer="${focused}"]`)?.focus({ preventScroll: true });
}

function patch(parent, model) {
  const present = [...parent.childNodes];
  const wanted = [...model.childNodes];
  wanted.forEach((node, i) => {
    const old = present[i];
    if (!old) return parent.append(node);
    if (old.isEqualNode(node)) return;
    if (old.nodeName !== node.nodeName || !(node instanceof Element)) return old.replaceWith(node);
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    patch(old, node);
  });
  for (const extra of present.slice(wanted.length)) extra.remove();
}
