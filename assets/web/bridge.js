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

// Gradio reloads the page when a server that it has lost is back. But it says nothing of a login that has expired,
// and what it says of a lost server would lie beneath an open dialog.
const SAVED = "Whatever the page showed as done is saved.";
const notAnswering = () => askToReload("Evenhand is not answering", `Its server has stopped, or cannot be reached. ${SAVED}`);
const plainFetch = window.fetch;
window.fetch = async (...request) => {
  const response = await plainFetch(...request).catch((error) => {
    if (error.name !== "AbortError") notAnswering();
    throw error;
  });
  if (response.status === 401) askToReload("You are signed out", `Your login has expired. ${SAVED}`, "Sign in again");
  if (response.status >= 502) notAnswering(); // a proxy answers in the server's place
  return response;
};
