// Times each step from its display, sends its form until the server has it, and shows the page that comes back.
"use strict";

const SETTLE_MS = 300; // a second click or a held key must not answer the next page
const DOUBLE_CLICK_MS = 600;
const WAIT_MS = 10000; // for a reply, before the form is sent again
const RETRY_MS = 1000;

let shownAt = 0;
let ticker = 0;
let sending = false;

const stepForm = () => document.querySelector("form[data-step]");
const shownMs = () => performance.now() - shownAt;
const seconds = (form) => Number(form.dataset.elapsed ?? 0) + shownMs() / 1000;

// What was typed or is being sent outlasts a reload of this tab. A browser may refuse storage.
function keep(name, form, fields) {
  try {
    sessionStorage.setItem(name, JSON.stringify([form.dataset.step, String(fields)]));
  } catch {}
}

function kept(name, form) {
  try {
    const [step, fields] = JSON.parse(sessionStorage.getItem(name));
    return step && step === form.dataset.step ? new URLSearchParams(fields) : null;
  } catch {
    return null;
  }
}

function forget() {
  try {
    for (const name of ["draft", "unsent", "spent"]) sessionStorage.removeItem(name);
  } catch {}
}

function begin() {
  shownAt = performance.now();
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  }
  const form = stepForm();
  if (!form) return;
  for (const [name, value] of kept("draft", form) ?? []) {
    if (name === "choice" || name === "text") form.elements[name].value = value;
  }
  // The server says how much of a limit is gone. Without one, only the time on display counts.
  if (form.dataset.limit) tick(form);
  else form.dataset.elapsed = kept("spent", form)?.get("seconds") ?? 0;
}

function tick(form) {
  const limit = Number(form.dataset.limit);
  const left = limit - seconds(form);
  const words = `${Math.max(0, Math.ceil(left))} s left`;
  const timer = document.getElementById("timer");
  if (timer.textContent !== words) timer.textContent = words;
  document.getElementById("bar").value = Math.max(0, left / limit);
  if (left > 0) ticker = setTimeout(tick, Math.min(50, 1000 * left), form);
  else submit(form, null);
}

function submit(form, button) {
  const fields = new URLSearchParams(new FormData(form, button));
  fields.set("seconds", (Math.ceil(1000 * seconds(form)) / 1000).toFixed(3));
  fields.set("hour", new Date().getHours());
  button?.classList.add("chosen");
  if (form.dataset.step) keep("unsent", form, fields);
  return send(form, fields);
}

async function send(form, fields) {
  if (sending) return;
  sending = true;
  clearTimeout(ticker);
  const notice = document.getElementById("connection");
  let page = await reply(form, fields);
  while (!page) {
    notice.textContent = "The connection is lost. Please keep this page open: it is trying again.";
    fields.set("resent", "1");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    page = await reply(form, fields);
  }
  notice.textContent = "";
  forget();
  history.replaceState(null, "", "./");
  document.getElementById("page").replaceWith(page);
  scrollTo(0, 0);
  const first = page.querySelector("[data-focus]") ?? page.querySelector("h1");
  if (first.matches("h1")) first.tabIndex = -1;
  first.focus({ preventScroll: true });
  sending = false;
  begin();
}

// The next page, or null if the server was not reached. A proxy's own error page counts as that.
async function reply(form, fields) {
  try {
    const options = { method: "POST", body: fields, signal: AbortSignal.timeout(WAIT_MS) };
    const response = await fetch(form.getAttribute("action"), options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("page");
    page?.querySelector("noscript").remove();
    return page;
  } catch {
    return null;
  }
}

addEventListener("submit", (event) => {
  if (event.target !== stepForm()) return;
  event.preventDefault();
  if (!sending && shownMs() >= SETTLE_MS) submit(event.target, event.submitter);
});

addEventListener("click", (event) => {
  const isTooSoon = shownMs() < (event.detail > 1 ? DOUBLE_CLICK_MS : SETTLE_MS);
  if (isTooSoon && event.target.closest("form[data-step]")) event.preventDefault();
});

addEventListener("pagehide", () => {
  const form = stepForm();
  if (form) keep("spent", form, new URLSearchParams({ seconds: seconds(form) }));
});

addEventListener("input", () => {
  const form = stepForm();
  if (form) keep("draft", form, new URLSearchParams(new FormData(form)));
});

addEventListener("keydown", (event) => {
  if (event.target.matches("textarea, input:not([type=radio])") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.repeat && event.key !== "Tab" && !event.key.startsWith("Arrow")) return event.preventDefault();
  const answer = /^\d$/.test(event.key) && document.querySelector(`[data-key="${event.key}"]`);
  if (!answer) return;
  event.preventDefault();
  answer.click();
  if (answer.type === "radio") answer.form.elements.text.focus();
});

// A page that the browser brings back from its history may be of an earlier step.
addEventListener("pageshow", (event) => event.persisted && location.reload());

begin();
const unsent = stepForm() && kept("unsent", stepForm());
if (unsent) {
  unsent.set("resent", "1");
  send(stepForm(), unsent);
}
