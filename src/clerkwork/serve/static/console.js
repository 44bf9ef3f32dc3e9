// Pages are rendered by the server and work without scripts. This one keeps them up to date in
// place, and sends their forms.
"use strict";

const root = document.documentElement;
const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const AWAY = "The server cannot be reached. This page goes on when it is back.";
const UNSURE = "The server cannot be reached, so this may or may not have arrived. It is safe to send again: it counts only once.";
const SIGNED_OUT = "Your sign-in has ended, so this was not sent. Reload the page to sign in; what you typed is kept.";
let source, timer, refreshing, again;
// Counts forms sent, so that a page fetched before one cannot replace the page that follows it.
let sends = 0;
// The last form whose response was lost: the form, its id, and the message if it held one.
let unsure;

// Showing a page

const controls = () => [...main.querySelectorAll("input, select, textarea")];
const isAtEnd = () => root.scrollHeight - root.scrollTop - root.clientHeight < 120;
const follow = () => "follow" in main.dataset && scrollTo(0, root.scrollHeight);

// `sent` is the form to which the page is the response, if that form was used.
function show(page, sent) {
  if (isForAnother(page, viewerOf(document))) return location.reload();
  // The page does not scroll from under a question that may be being read.
  const following = sent || (isAtEnd() && !main.querySelector(".asking"));
  const known = new Set([...controls(), ...main.querySelectorAll("[autofocus]")]);
  if (unsure && page.querySelector(`[data-post^="${unsure.id}"]`)) {
    sent = isComposer(unsure.form) ? unsure.form : sent;
    used(unsure.form, unsure.text);
  }
  guarding(() => {
    keepClosedQuestions(page, sent);
    document.title = page.title;
    patch(main, page.querySelector("main"));
    const tabs = page.querySelector("#tabs");
    if (tabs) patch(document.querySelector("#tabs"), tabs);
    if (following) follow();
    if (sent || !main.querySelector("[data-closed]")) focusOnNews(known, following);
  });
  for (const mark of main.querySelectorAll("[data-ended] .draft:not(:empty) + .broke")) mark.hidden = false;
  recall(controls().filter((each) => !known.has(each)));
  noteQuestionsInSight();
  watch();
}

// Never take the focus from someone who is typing.
function focusOnNews(known, following) {
  const arrived = [...main.querySelectorAll("[autofocus]")].find((each) => !known.has(each));
  const active = document.activeElement;
  if (active !== document.body && !(active.id === "say" && !active.value)) return;
  (arrived ?? main.querySelector("#say"))?.focus({ preventScroll: true });
  if (following) (arrived?.closest(".asking") ?? arrived)?.scrollIntoView({ block: "nearest" });
}

// A message may answer only the questions that were on the page when its writer began.
function noteQuestionsInSight(evenIfWriting) {
  const composer = main.querySelector("#composer");
  if (!composer) return;
  // One that closed just before the first key may still be the one in mind, until they are told.
  const closed = [...main.querySelectorAll(".asking[data-closed]")];
  if (evenIfWriting) for (const card of closed) card.wasPointedOut = true;
  const ids = [composer.dataset.questions, ...closed.filter((card) => !card.wasPointedOut).map((card) => card.id)];
  if (evenIfWriting || !composer.text.value) composer.shown.value = composer.dataset.questions && ids.join(" ");
  remember(composer.shown);
}

// Following the server

const parse = (html) => new DOMParser().parseFromString(html, "text/html");

async function load(url, options) {
  const response = await fetch(url, { ...options, headers: { accept: "text/html" } });
  return [response, parse(await response.text())];
}

async function refresh() {
  if (!main.dataset.live && !main.dataset.poll && !main.querySelector("#composer")) return;
  if (refreshing) return void (again = true);
  refreshing = true;
  const [before, began] = [sends, performance.now()];
  try {
    const [response, page] = await load(location.href);
    if (response.status === 401) location.reload();
    if (response.status >= 500) throw new Error(response.statusText);
    if (notice.textContent === AWAY) notice.textContent = "";
    if (before !== sends || main.querySelector("form[aria-busy]")) again = true;
    else if (response.ok) show(page);
  } catch {
    notice.textContent ||= AWAY;
  }
  // The server is also the worker, so a page that is slow to make is asked for less often.
  const rest = Math.min(Math.max(4 * (performance.now() - began), 50), 5000);
  await new Promise((resolve) => setTimeout(resolve, rest));
  const wanted = again;
  refreshing = again = false;
  watch();
  if (wanted) refresh();
}

// A browser allows six connections to a server, so a tab that is out of sight holds none.
function watch() {
  const { live, poll = unsure && main.querySelector("#composer") && 2 } = document.hidden ? {} : main.dataset;
  clearTimeout(timer);
  if (poll && !document.hidden) timer = setTimeout(refresh, poll * 1000);
  if (source && source.path === live && source.readyState !== EventSource.CLOSED) return;
  source?.close();
  source = live && Object.assign(new EventSource(live), { path: live });
  if (!source) return;
  source.addEventListener("changed", refresh);
  source.addEventListener("draft", (event) => draft(JSON.parse(event.data)));
  source.onerror = () => setTimeout(refresh, 1000);
}

// A reply as far as the model has written it, and word of a model that is slow or down.
function draft({ run, text, broken, status }) {
  const place = document.getElementById(`draft-${run}`);
  if (!place) return;
  const following = isAtEnd();
  guarding(() => {
    place.querySelector(".draft").textContent = text;
    place.querySelector(".broke").hidden = !(broken && text);
    place.querySelector("[role=status]").textContent = status;
    if (following) follow();
  });
}

// Sending forms

function fieldsOf(form, submitter) {
  const fields = new URLSearchParams(new FormData(form, submitter));
  fields.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  return fields;
}

// Ask the server what it makes of a form so far, so that it unfolds and its rules show.
async function check(form) {
  if (!form.isConnected || form.ariaBusy) return;
  const mine = ++sends;
  try {
    const [response, page] = await load(form.dataset.check, { method: "POST", body: addRemembered(form, fieldsOf(form)) });
    if (response.ok && mine === sends) show(page);
  } catch {
    notice.textContent ||= AWAY;
  }
}

// What is shown must stay what was sent. Only a chat's next message can be written meanwhile.
function setBusy(form, busy) {
  form.ariaBusy = busy ? "true" : null;
  if (!isComposer(form)) for (const field of form.querySelectorAll("input, textarea")) field.readOnly = busy;
}

async function send(form, submitter) {
  const [body, text] = [fieldsOf(form, submitter), isComposer(form) ? form.text.value : ""];
  if (postId(form)) remember(postId(form));
  (form.sentIds ??= []).push(body.get("id"));
  setBusy(form, true);
  sends++;
  const [response, page] = await load(form.getAttribute("action"), { method: "POST", body }).catch(() => []);
  sends++;
  setBusy(form, false);
  if (!response || response.status >= 500) {
    unsure = body.has("id") ? { form, id: body.get("id"), text } : undefined;
    notice.textContent = page?.querySelector("#problem")?.textContent || UNSURE;
    refresh();
  } else if (!response.ok) {
    await refused(response, page);
  } else if (response.redirected) {
    used(form, text);
    goTo(response.url, page, form);
    if (form.isQueued && form.text.value.trim()) setTimeout(() => form.requestSubmit());
  } else {
    notice.textContent = "";
    show(page);
    showProblem();
  }
  form.isQueued = false;
}

async function refused(response, page) {
  if (response.status === 409) {
    // Show what the person missed. Sending again is then a reply to that.
    const [current, fresh] = await load(location.href).catch(() => []);
    if (current?.ok) show(fresh);
    noteQuestionsInSight(true);
  }
  const fallback = response.status === 401 ? SIGNED_OUT : "The server refused this, so it was not used.";
  notice.textContent = page.querySelector("#problem")?.textContent || fallback;
}

// A form has done its work. In a chat, whatever was written after the message stays.
function used(form, text) {
  unsure = undefined;
  notice.textContent = "";
  if (form.dataset.draft) tab.set(form.dataset.draft, null);
  if (!isComposer(form)) return form.contains(document.activeElement) && document.activeElement.blur();
  if (form.text.value.startsWith(text)) form.text.value = form.text.value.slice(text.length);
  remember(form.text);
  renewId(form);
}

function goTo(url, page, form) {
  if (new URL(url).pathname === location.pathname) {
    history.replaceState(null, "", url);
  } else {
    history.pushState(null, "", url);
    main.querySelector("#questions")?.remove();
    scrollTo(0, 0);
  }
  address = location.pathname + location.search;
  show(page, form);
}

function showProblem() {
  const problem = main.querySelector("[data-problem]");
  problem?.closest(".field, .group")?.querySelector("input, select, textarea")?.focus({ preventScroll: true });
  problem?.scrollIntoView({ block: "center" });
}

// The response is the whole page, again and again. Coming back to it asks again, which costs nothing.
async function sendAndWatch(form) {
  const body = new URLSearchParams(new FormData(form));
  // The address holds what was typed from here on.
  history.replaceState({ asked: true }, "", `?${body}`);
  tab.set(form.dataset.draft, null);
  setBusy(form, true);
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { accept: "text/event-stream, text/html" } });
    if (!response.ok) return await refused(response, parse(await response.text()));
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let unread = "", chunk; !(chunk = await reader.read()).done; ) {
      const lines = (unread + chunk.value).split("\n");
      unread = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) show(parse(JSON.parse(line.slice(6))));
    }
    if (main.querySelector("#searching")) throw new Error("The response ended early.");
    showProblem();
  } catch {
    notice.textContent = "The search was cut off. Reload the page to go on from where it was.";
  } finally {
    setBusy(form, false);
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if ("signsOut" in form.dataset) tab.clear();
  if (form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  const question = event.submitter?.dataset.confirm;
  if (form.ariaBusy) form.isQueued = isComposer(form);
  else if ("watched" in form.dataset) sendAndWatch(form);
  else if (!question || confirm(question)) send(form, event.submitter);
});

// Keys, clicks and selections

document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (event.key !== "Enter" || event.isComposing) return;
  // A key that is held down would go on to whatever comes next.
  if (event.repeat && !field.matches("textarea:not([data-enter-sends])")) return event.preventDefault();
  if (!field.matches("textarea")) return;
  const isOneLine = field.id === "say" || !(field.value.includes("\n") || matchMedia("(pointer: coarse)").matches);
  if (event.ctrlKey || event.metaKey || ("enterSends" in field.dataset && isOneLine && !event.shiftKey)) {
    event.preventDefault();
    field.form.querySelector("button").click();
  }
});

document.addEventListener("change", ({ target }) => {
  if ("sends" in target.dataset) target.form.requestSubmit();
  else if (!target.form?.dataset.check) return;
  // A note that appeared under the pointer would move the button that is being pressed.
  else setTimeout(check, target.matches("select, [type=checkbox], [type=radio]") ? 0 : 250, target.form);
});

document.addEventListener("input", () => noteQuestionsInSight());

document.addEventListener("click", ({ target }) => {
  if (target === notice) notice.textContent = "";
  if (!target.matches(".closing button")) return;
  guarding(() => target.closest(".asking").remove());
  refresh();
});

// A selection may begin or end outside the element.
function selectedIn(element) {
  if (!getSelection().rangeCount) return "";
  const range = getSelection().getRangeAt(0).cloneRange();
  if (!range.intersectsNode(element)) return "";
  if (!element.contains(range.startContainer)) range.setStart(element, 0);
  if (!element.contains(range.endContainer)) range.setEnd(element, element.childNodes.length);
  return range.toString().replace(/\s+/g, " ").trim();
}

// Words that are selected in a reply are the ones that Why is asked about.
document.addEventListener("selectionchange", () => {
  const reply = [...main.querySelectorAll(".prose")].find(selectedIn);
  // Selecting the whole page must not replace what was typed.
  if (!reply || selectedIn(main.querySelector("h1"))) return;
  const words = selectedIn(reply);
  const [field, link] = [main.querySelector("#wrong"), (reply.closest(".turn") ?? main).querySelector("a[data-why]")];
  if (field) remember(Object.assign(field, { value: words }));
  if (link) link.wrong = words;
});
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[data-why]");
  if (link?.wrong) link.search = new URLSearchParams({ wrong: link.wrong });
});

document.addEventListener("focusin", ({ target }) => "selects" in target.dataset && target.select());
document.addEventListener("visibilitychange", () => (document.hidden ? watch() : refresh()));

// Back may bring a page out of the browser's memory, with all that was typed into it.
addEventListener("pageshow", ({ persisted }) => persisted && isForAnother(document, tab.get("viewer").id) && location.reload());

// A new chat takes its own address at once, so that a reload stays in it.
const chatPath = main.querySelector("#composer")?.getAttribute("action");
if (chatPath) history.replaceState(null, "", chatPath + location.search + location.hash);

// A step to an anchor is a step in the history too, but needs no other page.
let address = location.pathname + location.search;
addEventListener("popstate", () => address === location.pathname + location.search || location.reload());

// A page opens at the question that its address names, or else at its first. A chat opens at its end.
const opening = document.getElementById(location.hash.slice(1)) ?? ("follow" in main.dataset ? null : main.querySelector(".asking"));
const enter = () => (opening.querySelector(".field :is(input, select, textarea)") ?? opening).focus({ preventScroll: true });
if (opening?.matches(".asking")) {
  enter();
  opening.scrollIntoView();
  // Once it has loaded the page, the browser moves the focus to what the address names.
  addEventListener("load", () => setTimeout(() => document.activeElement === opening && enter()));
} else {
  follow();
}
recall(controls());
noteQuestionsInSight();
for (const form of main.querySelectorAll("form[data-check]")) if (tab.get(form.dataset.draft).id) check(form);
holdAfterNavigation();
watch();
const watched = main.querySelector("form[data-watched]");
const isEdited = watched && Object.keys(tab.get(watched.dataset.draft)).length > 0;
if (history.state?.asked && !isEdited) watched?.requestSubmit();
