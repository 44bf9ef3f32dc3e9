// An action counts only for the question that the person saw. So a control that has just come or
// moved takes no click, and a question that someone else closed stays where it was, with a notice.
"use strict";

// Longer than a double click, in milliseconds. Each click that comes too soon starts it again.
const HOLD = 800;
const holds = new WeakMap();
// Until now the style sheet has held the buttons.
document.documentElement.classList.add("scripted");

function disable(part, disabled) {
  for (const button of part.querySelectorAll("form button")) button.ariaDisabled = disabled ? "true" : null;
}

function hold(part) {
  clearTimeout(holds.get(part));
  disable(part, true);
  holds.set(part, setTimeout(release, HOLD, part));
}

function release(part) {
  if (!("closed" in part.dataset)) disable(part, false);
}

// Run something that changes the page, and hold each guarded part that it brings or moves.
function guarding(change) {
  const places = () => new Map([...document.querySelectorAll("[data-guarded]")].map((part) => [part, placeOf(part)]));
  const before = places();
  change();
  for (const [part, place] of places()) if (!(Math.abs(before.get(part) - place) < 4)) hold(part);
}

const placeOf = (part) => part.querySelector("button").getBoundingClientRect().top;

// Keep each question that `page` no longer has, unless it closed through a form in `sent`.
function keepClosedQuestions(page, sent) {
  const kept = [];
  for (const card of document.querySelectorAll("#questions > .asking")) {
    if (page.getElementById(card.id)) {
      // It is open again.
      if ("closed" in card.dataset) card.remove();
    } else if (!sent || (isComposer(sent) ? isTypedIn(card) : !card.contains(sent))) {
      if (sent && "closed" in card.dataset && !isTypedIn(card)) continue;
      if (!("closed" in card.dataset)) close(card, page.querySelector(`#closed [data-question="${card.id}"]`));
      for (const line of page.querySelectorAll(`.line[data-question="${card.id}"]`)) line.remove();
      kept.push(card.cloneNode());
    }
  }
  page.querySelector("#questions")?.prepend(...kept);
}

const isTypedIn = (card) => [...card.querySelectorAll("input, textarea")].some((each) => each.type !== "hidden" && each.value !== each.defaultValue);

function close(card, fate) {
  const wasUsed = (id) => fate?.dataset.post.startsWith(id);
  const forms = [...card.querySelectorAll("form")];
  let text = fate?.textContent ?? "This question is no longer open.";
  if (forms.some((form) => wasUsed(postId(form).value))) text = "Your reply did arrive, and it was used.";
  else if (forms.some((form) => form.sentIds?.some(wasUsed))) text = "Your earlier reply did arrive, and it was used without the changes that you made since.";
  const note = card.querySelector(".closing");
  Object.assign(card.dataset, { closed: "", keep: "" });
  disable(card, true);
  note.hidden = false;
  note.firstElementChild.textContent = text;
}

document.addEventListener(
  "click",
  (event) => {
    const part = event.target.closest("[data-guarded]");
    if (event.detail) tab.set("click", { x: event.clientX, y: event.clientY, at: Date.now() });
    if (!part) return;
    const isTooSoon = event.target.closest("[aria-disabled=true]");
    if (isTooSoon) hold(part);
    if (isTooSoon || event.detail > 1) event.preventDefault();
  },
  true,
);

// Whoever types into a question has seen it.
document.addEventListener("input", ({ target }) => target.closest("[data-guarded]") && release(target.closest("[data-guarded]")));

// The second half of a double click may land on the page that the first half opened.
function holdAfterNavigation() {
  const { x, y, at } = tab.get("click");
  const part = Date.now() - at < 2 * HOLD && document.elementFromPoint(x, y)?.closest("[data-guarded]");
  if (part) hold(part);
}
