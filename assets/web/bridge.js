// The browser's half of ui/bridge.py. Gradio runs this after page.js, with `element`, `props`, `trigger` and `watch`.
const sendToServer = (request) => trigger("select", request);
watch("value", () => carryOut(JSON.parse(props.value)));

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

// Drawing a screen again replaces its buttons, which would drop the keyboard's place.
let focusKey = null;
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

// After a restart of the server, a login is no longer valid, and every request would fail without a word.
const plainFetch = window.fetch;
window.fetch = async (...request) => {
  const response = await plainFetch(...request);
  if (response.status === 401) {
    show('<header><h2 id="eh-dialog-title">You are signed out</h2></header><p>Your login has expired. Everything up to your last click is saved.</p><footer><button class="eh-button eh-main" onclick="location.reload()">Sign in again</button></footer>');
  }
  return response;
};
