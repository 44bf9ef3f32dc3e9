// Pages are rendered by the server and work without this file. It keeps them up to date in place,
// and sends forms without losing what was typed when the server is away.

const root = document.documentElement;
const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const AWAY = "The server cannot be reached. Nothing is lost; try again in a moment.";
let source, timer, refreshing, again;
// Counts forms sent, so that a page fetched before one cannot replace the page that follows it.
let sent = 0;

// Make `old` look like `fresh`. Elements keep their identity, and so their focus, typing and
// open state, for as long as their id and tag stay the same.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || (old.dataset.keep && old.dataset.keep === fresh.dataset.keep)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  const key = (node) => node.getAttribute?.("id") ?? "";
  const wanted = new Set([...fresh.children].map(key));
  for (const child of [...old.children]) if (key(child) && !wanted.has(key(child))) child.remove();
  const named = new Map([...old.children].filter(key).map((child) => [key(child), child]));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = key(child) ? named.get(key(child)) : next && !key(next) && next;
    if (twin?.nodeName !== child.nodeName) {
      old.insertBefore(child, next);
      continue;
    }
    // Drop the nameless nodes before it: moving an element would take its focus away.
    while (next && next !== twin && !key(next)) next = removed(next);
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

function show(page) {
  const following = isAtEnd();
  const known = new Set(main.querySelectorAll("[autofocus]"));
  document.title = page.title;
  patch(main, page.querySelector("main"));
  const tabs = page.querySelector("#tabs");
  if (tabs) patch(document.querySelector("#tabs"), tabs);
  const arrived = [...main.querySelectorAll("[autofocus]")].find((each) => !known.has(each));
  const active = document.activeElement;
  // Never take the focus from someone who is typing.
  if (active === document.body || (active.matches("textarea") && !active.value)) {
    (arrived ?? (active === document.body && main.querySelector("#say")))?.focus?.({ preventScroll: true });
  }
  if (following) follow();
  watch();
}

const isAtEnd = () => root.scrollHeight - root.scrollTop - root.clientHeight < 120;
const follow = () => "follow" in main.dataset && scrollTo(0, root.scrollHeight);

async function load(url, options) {
  const response = await fetch(url, { ...options, headers: { accept: "text/html" } });
  return [response, new DOMParser().parseFromString(await response.text(), "text/html")];
}

async function refresh() {
  if (!main.dataset.live && !main.dataset.poll) return;
  if (refreshing) return void (again = true);
  refreshing = true;
  const [before, began] = [sent, performance.now()];
  try {
    const [response, page] = await load(location.href);
    if (response.status === 401) location.reload();
    if (notice.textContent === AWAY) notice.textContent = "";
    if (before !== sent || main.querySelector("form[aria-busy]")) again = true;
    else if (response.ok) show(page);
  } catch {
    notice.textContent = AWAY;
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
  const { live, poll } = document.hidden ? {} : main.dataset;
  clearTimeout(timer);
  if (poll) timer = setTimeout(refresh, poll * 1000);
  if (source && source.path === live && source.readyState !== EventSource.CLOSED) return;
  source?.close();
  source = live && Object.assign(new EventSource(live), { path: live });
  if (!source) return;
  source.addEventListener("changed", refresh);
  source.addEventListener("draft", (event) => draft(JSON.parse(event.data)));
  source.onerror = () => setTimeout(refresh, 1000);
}

// A reply as far as the model has written it.
function draft({ run, text }) {
  const place = document.getElementById(`draft-${run}`);
  const following = isAtEnd();
  if (place) place.textContent = text;
  if (following) follow();
}

function fieldsOf(form, submitter) {
  const fields = new URLSearchParams(new FormData(form, submitter));
  fields.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  return fields;
}

// Ask the server what it makes of a form so far, so that follow-ups show before it is sent.
async function check(form) {
  if (form.hasAttribute("aria-busy")) return;
  const mine = ++sent;
  const [response, page] = await load(form.dataset.check, { method: "POST", body: fieldsOf(form) });
  if (response.ok && mine === sent) show(page);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  const question = event.submitter?.dataset.confirm;
  if (form.hasAttribute("aria-busy") || (question && !confirm(question))) return;
  const body = fieldsOf(form, event.submitter);
  form.setAttribute("aria-busy", "true");
  sent++;
  try {
    const [response, page] = await load(form.getAttribute("action"), { method: "POST", body });
    sent++;
    if (!response.ok) {
      const signedOut = response.status === 401 && "Sign in again in another tab, then send this again.";
      notice.textContent = page.querySelector("#problem")?.textContent || signedOut || AWAY;
      return;
    }
    notice.textContent = "";
    if (response.redirected) {
      form.reset();
      if (form.id !== "composer") document.activeElement.blur();
      if (response.url !== location.href.split("#")[0]) {
        history.pushState(null, "", response.url);
        scrollTo(0, 0);
      }
    }
    show(page);
    follow();
  } catch {
    notice.textContent = AWAY;
  } finally {
    form.removeAttribute("aria-busy");
  }
});

document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (event.key !== "Enter" || event.isComposing || !field.matches("textarea")) return;
  if (event.ctrlKey || event.metaKey || ("enterSends" in field.dataset && !event.shiftKey)) {
    event.preventDefault();
    field.form.requestSubmit(field.form.querySelector("button"));
  }
});

document.addEventListener("change", (event) => {
  const { form, dataset } = event.target;
  if ("sends" in dataset) form.requestSubmit();
  // A note that appeared under the pointer would move the button that is being pressed.
  else if (form?.dataset.check) setTimeout(() => form.isConnected && check(form).catch(() => {}), 250);
});
document.addEventListener("focusin", (event) => event.target.readOnly && event.target.select());
document.addEventListener("visibilitychange", () => (document.hidden ? watch() : refresh()));
notice.addEventListener("click", () => (notice.textContent = ""));
addEventListener("popstate", () => location.hash || location.reload());
follow();
watch();
