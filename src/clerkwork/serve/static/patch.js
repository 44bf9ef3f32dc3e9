// Bring a page up to date in place.
"use strict";

// What the person or these scripts set on an element, which the server's copy must not undo.
const OWN_ATTRIBUTES = new Set(["open", "aria-busy", "aria-disabled", "readonly", "value", "checked", "selected"]);

// Make `old` look like `fresh`. Elements keep their identity, and so their focus, typing and
// open state, for as long as their id and tag stay the same.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || "keep" in old.dataset) return;
  const isControl = old.matches("input, option, textarea");
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (OWN_ATTRIBUTES.has(name) && (isControl || name !== "value")) continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  if (!old.matches("textarea")) patchChildren(old, fresh);
}

// A control never becomes another, since it would bring its value along.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return "";
  const { name, value } = node.attributes;
  if (node.matches("option, [type=radio], [type=checkbox], [name=shown]:not([id])")) return `${name?.value}=${value?.value}`;
  return node.getAttribute("id") ?? name?.value ?? "";
}

function patchChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map(keyOf));
  for (const child of [...old.children]) if (keyOf(child) && !wanted.has(keyOf(child))) child.remove();
  const named = new Map([...old.children].filter(keyOf).map((child) => [keyOf(child), child]));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = keyOf(child) ? named.get(keyOf(child)) : next && !keyOf(next) && next;
    if (twin?.nodeName !== child.nodeName) {
      old.insertBefore(child, next);
      continue;
    }
    named.delete(keyOf(child));
    // Drop the nameless nodes before it: moving an element would take its focus away.
    while (next && next !== twin && !keyOf(next)) next = removed(next);
    if (twin === next) next = next.nextSibling;
    else old.insertBefore(twin, next);
    patch(twin, child);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}
