// Sends clicks and forms in the page's HTML to the server, and carries out its replies: see ui/page.py.
// It runs as one script with bridge.js, which has all that depends on how Gradio works.
const dialog = element.querySelector("dialog");
const waiting = [];
let giveUp = null;

// One at a time and in order. A double click finds its twin still waiting, and is dropped.
const send = (action, args, form) => {
  const request = { action, args: JSON.parse(args || "{}"), form, in_dialog: dialog.open };
  if (waiting.some((other) => JSON.stringify(other) === JSON.stringify(request))) return;
  if (waiting.push(request) === 1) sendFirst();
};
const sendFirst = () => {
  document.body.classList.toggle("eh-busy", waiting.length > 0);
  if (!waiting.length) return;
  giveUp = setTimeout(answered, 60000);
  sendToServer(waiting[0]);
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

// What a button opens further down the page is brought into view, once the server has drawn it.
const reveal = (id, tries = 200) => {
  const part = document.getElementById(id);
  if (part?.querySelector("button.primary")?.offsetHeight) part.scrollIntoView({ block: "nearest" });
  else if (tries) setTimeout(reveal, 50, id, tries - 1);
};
document.addEventListener("click", (event) => event.target.dataset.reveals && reveal(event.target.dataset.reveals));

// A share's slider and box move together. Of two groups, the other is the rest.
document.addEventListener("input", (event) => {
  const rows = [...(event.target.closest("form.eh-shares")?.querySelectorAll(":scope > div") ?? [])];
  const share = event.target.valueAsNumber;
  if (Number.isNaN(share)) return; // an empty box is not a share of 0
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

// Says why the page cannot go on. It can be closed, so that text that was being typed can be copied first.
const askToReload = (heading, text, button = "Reload") => {
  show(`<header><h2 id="eh-dialog-title"></h2><button class="eh-button" data-close>Close</button></header><p role="alert"></p>
    <footer><button class="eh-button eh-main" onclick="location.reload()" autofocus></button></footer>`);
  dialog.querySelector("h2").textContent = heading;
  dialog.querySelector("p").textContent = text;
  dialog.querySelector("footer button").textContent = button;
  waiting.length = 0;
  answered();
};

// The address names the study and the screen, and the server reads it as the page loads.
window.addEventListener("hashchange", () => location.reload());

let arrived = false;
const carryOut = (reply) => {
  // A click can overtake the page's own loading, which the server cannot tell from a page that it has forgotten.
  if (reply.cut_off && arrived) return askToReload("This page is out of date", reply.cut_off);
  arrived ||= Boolean(reply.address);
  if (reply.address) history.replaceState(null, "", reply.address);
  if (reply.dialog) show(reply.dialog);
  else if (reply.error) dialog.open && warn(reply.error);
  else if (reply.answers) dialog.close();
  if (reply.download) Object.assign(document.createElement("a"), { href: reply.download, download: "" }).click();
  if (reply.answers) answered();
};
