// Sends clicks and forms in the page's HTML to the server, and carries out its replies: see ui/page.py.
// Gradio runs this with `element`, `props`, `trigger` and `watch`.
const dialog = element.querySelector("dialog");
const waiting = [];
let focusKey = null;
let giveUp = null;

// One at a time and in order. A double click finds its twin still waiting, and is dropped.
const send = (name, args, form) => {
  const request = { name, args: JSON.parse(args || "{}"), form, in_dialog: dialog.open };
  if (waiting.some((other) => JSON.stringify(other) === JSON.stringify(request))) return;
  if (waiting.push(request) === 1) sendFirst();
};
const sendFirst = () => {
  document.body.classList.toggle("eh-busy", waiting.length > 0);
  if (!waiting.length) return;
  giveUp = setTimeout(answered, 60000);
  trigger("select", waiting[0]);
};
const answered = () => {
  clearTimeout(giveUp);
  waiting.shift();
  sendFirst();
};
const valuesOf = (form) => Object.fromEntries(new FormData(form));

document.addEventListener("click", (event) => {
  if (event.target === dialog || event.target.closest("[data-close]")) return dialog.close();
  const button = event.target.closest("button[data-act]");
  if (button) send(button.dataset.act, button.dataset.args, {});
});
document.addEventListener("submit", (event) => {
  if (!event.target.dataset.act) return;
  event.preventDefault();
  send(event.target.dataset.act, event.target.dataset.args, valuesOf(event.target));
});
document.addEventListener("change", (event) => {
  const form = event.target.closest("form[data-on-change]");
  if (form) send(form.dataset.onChange || form.dataset.act, form.dataset.args, valuesOf(form));
});

let chosenTab = null;
for (const gesture of ["click", "focusin"]) {
  document.addEventListener(gesture, (event) => (chosenTab = event.target.closest("[role=tab]")?.dataset.tabId ?? chosenTab), true);
}
window.userChoseTab = (ids) => ids.includes(chosenTab) && !(chosenTab = null);

// Gradio patches HTML in place, so an input that was once edited would never show the server's value again.
let beingTyped = null;
document.addEventListener("input", (event) => (beingTyped = event.target.dataset.key));
document.addEventListener("change", () => (beingTyped = null));
new MutationObserver((changes) => {
  for (const form of changes.map((change) => change.target)) {
    const inputs = [...form.querySelectorAll("input")];
    if (!inputs.some((input) => input.dataset.key === beingTyped)) inputs.forEach((input) => (input.value = input.defaultValue));
  }
}).observe(document.body, { attributeFilter: ["data-fresh"], subtree: true });

// Gradio gives each radio button a name of its own, so the browser does not move between them by itself.
document.addEventListener("keydown", (event) => {
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (!step || !event.target.matches("#screens input[type=radio]")) return;
  const radios = [...event.target.closest("fieldset").querySelectorAll("input")];
  const next = radios.at((radios.indexOf(event.target) + step) % radios.length);
  event.preventDefault();
  next.focus();
  next.click();
});

// A share's slider and box move together. Of two groups, the other is the rest.
document.addEventListener("input", (event) => {
  const rows = [...(event.target.closest("form.eh-shares")?.querySelectorAll(":scope > div") ?? [])];
  const share = Number(event.target.value);
  for (const row of rows) {
    const own = row.contains(event.target);
    if (!own && (rows.length !== 2 || !(share >= 0 && share <= 100))) continue;
    for (const input of row.querySelectorAll("input")) {
      if (input !== event.target) input.value = own ? share : Math.round(10 * (100 - share)) / 10;
    }
  }
});

// Enter leaves a one-line box on the labelling screen, so that the next key is an answer.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.closest("#rater")) event.target.blur();
});

// Drawing a screen again replaces its buttons, which would drop the keyboard's place.
const refocus = () => {
  const within = dialog.open ? dialog : document;
  [...within.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focusKey)?.focus({ preventScroll: true });
};
document.addEventListener("focusin", (event) => (focusKey = event.target.dataset?.key ?? null));
document.addEventListener("pointerdown", () => (focusKey = null));
new MutationObserver(() => focusKey && document.activeElement === document.body && refocus()).observe(document.body, {
  childList: true,
  subtree: true,
});

const show = (html) => {
  const key = dialog.open ? focusKey : null;
  dialog.innerHTML = `<div>${html}</div>`;
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector("[autofocus]") ?? dialog.querySelector("button")).focus();
  if ((focusKey = key)) refocus();
};
const warn = (text) => {
  dialog.querySelector("[role=alert]")?.remove();
  const warning = Object.assign(document.createElement("p"), { className: "eh-warning", role: "alert", textContent: text });
  dialog.querySelector("header").after(warning);
  warning.scrollIntoView({ block: "nearest" });
};

watch("value", () => {
  const reply = JSON.parse(props.value);
  if (reply.address) history.replaceState(null, "", reply.address);
  if (reply.dialog) show(reply.dialog);
  else if (reply.error) dialog.open && warn(reply.error);
  else if (reply.answers) dialog.close();
  if (reply.download) Object.assign(document.createElement("a"), { href: reply.download, download: "" }).click();
  if (reply.answers) answered();
});

// After a restart of the server, a login is no longer valid, and every request would fail without a word.
const plainFetch = window.fetch;
window.fetch = async (...request) => {
  const response = await plainFetch(...request);
  if (response.status === 401) {
    show('<header><h2 id="eh-dialog-title">You are signed out</h2></header><p>Your login has expired. Everything up to your last click is saved.</p><footer><button class="eh-button eh-main" onclick="location.reload()">Sign in again</button></footer>');
  }
  return response;
};
