// What is typed into a form with `data-draft` stays in the tab's own storage until it is sent, so
// that it survives a reload, Back and a sign-in. Secrets never go there.
"use strict";

// A browser may refuse storage, or have no room. Pages then work without it.
const tab = {
  get(key) {
    try {
      return JSON.parse(sessionStorage.getItem(`clerkwork:${key}`)) ?? {};
    } catch {
      return {};
    }
  },
  set(key, value) {
    try {
      if (value) sessionStorage.setItem(`clerkwork:${key}`, JSON.stringify(value));
      else sessionStorage.removeItem(`clerkwork:${key}`);
    } catch {}
  },
  clear() {
    try {
      for (const key of Object.keys(sessionStorage)) if (key.startsWith("clerkwork:")) sessionStorage.removeItem(key);
    } catch {}
  },
};

// Drafts belong to whoever typed them. A page for nobody, such as the sign-in, leaves them be.
const viewerOf = (page) => page.body.dataset.viewer;
const isForAnother = (page, viewer) => Boolean(viewer && viewerOf(page)) && viewerOf(page) !== viewer;
if (isForAnother(document, tab.get("viewer").id)) tab.clear();
if (viewerOf(document)) tab.set("viewer", { id: viewerOf(document) });

// A form's `id` property is its field of that name, so the attribute is read.
const isComposer = (form) => form?.getAttribute("id") === "composer";
const postId = (form) => form.querySelector("[name=id]");

function remember(control) {
  const { form, name } = control;
  if (!form?.dataset.draft || !name || control.matches("[type=password], [data-secret]")) return;
  tab.set(form.dataset.draft, { ...tab.get(form.dataset.draft), [name]: new FormData(form).getAll(name) });
}

// Fill in the controls that have just appeared.
function recall(controls) {
  for (const control of controls) {
    const values = control.form?.dataset.draft && tab.get(control.form.dataset.draft)[control.name];
    if (!values || "fresh" in control.dataset) continue;
    if (control.matches("[type=radio], [type=checkbox]")) control.checked = values.includes(control.value);
    else control.value = values[0] ?? "";
  }
}

// Add what was typed into parts of a form that are not on the page, so that the server unfolds them.
function addRemembered(form, fields) {
  for (const [name, values] of Object.entries(tab.get(form.dataset.draft))) {
    if (form.elements.namedItem(name)) continue;
    fields.append("shown", name);
    for (const value of values) fields.append(name, value);
  }
  return fields;
}

// An edited reply is a new reply. A form that starts a run keeps its id, so that it starts only one.
function renewId(form) {
  const id = postId(form);
  if (!id) return;
  const digits = crypto.getRandomValues(new Uint8Array(8));
  if (!form.dataset.check) id.value = `f-${[...digits].map((n) => n.toString(16).padStart(2, "0")).join("")}`;
  remember(id);
}

document.addEventListener("input", ({ target }) => {
  remember(target);
  if (target.form) renewId(target.form);
});
