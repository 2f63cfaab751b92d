// The labelling screen. Gradio runs this with `element`, `props`, `server`, `trigger` and `watch`; see ui/labelling.py.
const AHEAD = 6;
const GRID = 24;
const LABELS_BETWEEN_FORECASTS = 10; // each takes a whole report
const CELL = { width: 104, caption: 20, gap: 6 }; // as in dashboard.css

const make = (tag, properties = {}, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};
const inView = (node) => {
  const box = node.getBoundingClientRect();
  return box.top >= -1 && box.bottom <= innerHeight + 1;
};
const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

class Screen {
  cards = [];
  after = -1;
  at = 0;
  size = 1;
  history = [];
  // The cards that an answer applies to. Empty until their images are painted, so a quick press cannot run ahead.
  onScreen = [];
  saving = Promise.resolve();

  constructor(root, task) {
    this.task = task;
    this.mode = task.shared.mode;
    this.isGrid = this.mode === "grid";
    this.stage = make("div", { className: `eh-stage eh-${this.mode}` });
    this.about = make("div", { className: "eh-about" });
    this.status = make("p", { className: "eh-status", role: "status" });
    this.enough = make("p", { className: "eh-enough", role: "status" });
    this.warning = make("p", { className: "eh-warning", role: "alert", hidden: true });
    this.awaited = task.awaited;
    this.wait = make("p", { className: "eh-note", hidden: !task.awaited });
    this.goOn = make("button", { className: "eh-button eh-main" }, "Go on with the run");
    Object.assign(this.goOn.dataset, { act: task.go_on, args: JSON.stringify({ run: task.shared.run }) });
    this.keys = new Map();
    this.answers = task.options.map((option) => {
      const button = this.button(option.key, option.text, () => this.answer(option.value));
      button.style.borderLeftColor = option.colour;
      return button;
    });
    const moves = [
      this.button("ArrowLeft", "Back", () => this.move(-1), "←"),
      this.button("ArrowRight", "Next", () => this.move(1), "→"),
      this.button("z", "Undo", () => this.undo()),
    ];
    const side = make("div", { className: "eh-side" }, this.wait, make("h3", {}, task.question), ...this.answers);
    side.append(make("div", { className: "eh-moves" }, ...moves), this.status, this.enough, this.warning, this.about);
    root.replaceChildren(make("div", { className: "eh-screen" }, this.stage, side));
    this.side = side;
    this.show().then(() => this.forecast());
  }

  // As many whole rows as fit in the window together with the answers.
  gridSize() {
    const stage = this.stage.getBoundingClientRect();
    const side = this.side.getBoundingClientRect();
    const columns = Math.max(1, Math.floor((stage.width + CELL.gap) / (CELL.width + CELL.gap)));
    const rowHeight = (stage.width + CELL.gap) / columns + CELL.caption;
    const taken = side.left < stage.right ? side.height : stage.top + scrollY;
    const rows = Math.min(Math.floor((innerHeight - taken) / rowHeight), Math.floor(GRID / columns));
    return columns * Math.max(2, rows);
  }

  button(key, text, action, shown = key) {
    this.keys.set(key.toLowerCase(), action);
    return make("button", { onclick: action }, make("kbd", {}, shown.toUpperCase()), text);
  }

  async call(name, details) {
    const reply = await server[name]({ ...this.task.shared, ...details }).catch(() => null);
    if (!reply || reply.error) throw new Error(reply?.error ?? "The server did not answer.");
    return reply;
  }

  warn(text) {
    Object.assign(this.warning, { textContent: text, hidden: !text });
  }

  async load() {
    const count = Math.max(this.size, AHEAD);
    const reply = await this.call("cards", { after: this.after, count });
    this.labelled ??= reply.labelled;
    this.ended = reply.cards.length < count;
    // The blind order changes as prompts settle, which can bring up a card that is already here.
    this.after = reply.cards.at(-1)?.place ?? this.after;
    const held = new Set(this.cards.map((card) => card.id));
    for (const card of reply.cards.filter((each) => !held.has(each.id))) {
      card.picture = card.source ? make("img", { src: card.source, alt: "The image to label" }) : make("span", {}, "File missing");
      card.picture.dataset.image = card.id;
      card.ready = card.source && card.picture.decode().catch(() => null);
      this.cards.push(card);
    }
  }

  async loadUpTo(count) {
    while (this.cards.length < count && !this.ended) {
      await (this.loading ??= this.load().finally(() => (this.loading = null)));
    }
  }

  async show() {
    const turn = (this.turn = {});
    this.onScreen = [];
    delete this.stage.dataset.ready;
    if (!this.stage.offsetParent) await painted(); // the screen is still being opened
    this.size = this.isGrid ? this.gridSize() : 1;
    await this.loadUpTo(this.at + this.size).catch((error) => this.warn(error.message));
    const cards = this.cards.slice(this.at, this.at + this.size);
    await Promise.all(cards.map((card) => card.ready));
    if (turn !== this.turn) return;
    this.draw(cards);
    await painted();
    if (turn !== this.turn) return;
    this.onScreen = cards;
    this.stage.dataset.ready = "";
    this.loadUpTo(this.at + this.size + AHEAD / 2).catch(() => null);
  }

  draw(cards) {
    const figures = cards.map((card) => {
      const figure = make("figure", { className: card.chosen ? "eh-chosen" : "" }, card.picture);
      if (this.isGrid) {
        const said = card.answer ?? (card.machine && `machine: ${card.machine}`);
        figure.append(make("figcaption", {}, said?.replace("_", " ") ?? "\u00a0"));
        const toggle = () => (figure.ariaPressed = card.chosen = figure.classList.toggle("eh-chosen"));
        const onkeydown = (event) => [" ", "Enter"].includes(event.key) && (event.preventDefault(), toggle());
        Object.assign(figure, { onclick: toggle, onkeydown, tabIndex: 0, role: "button", ariaPressed: !!card.chosen });
      }
      return figure;
    });
    const next = this.task.awaited ? "" : " See Results.";
    const end = make("p", { className: "eh-empty" }, `You have labelled every image here.${next}`);
    this.stage.replaceChildren(...(cards.length ? figures : [end]));
    if (!cards.length && this.mode === "disagreements") this.sayWhatIsLeft(end);
    const help = "Click images to choose them, then answer. With none chosen, the answer goes to all the unlabelled that are in view.";
    const about = this.isGrid ? [help] : (cards[0]?.about ?? []);
    this.about.replaceChildren(...about.map((line) => make("p", {}, line)));
    if (this.task.shared.people && !this.isGrid && cards.length) {
      const missed = make("button", { className: "eh-link" }, "Someone has no box");
      Object.assign(missed.dataset, { act: this.task.show_people, args: JSON.stringify({ image: cards[0].id }) });
      this.about.append(missed);
    }
    this.answers.forEach((button, i) => {
      button.ariaPressed = !this.isGrid && cards[0]?.answer === this.task.options[i].value;
    });
    this.count(0);
  }

  async sayWhatIsLeft(place) {
    place.textContent = "";
    await this.saving;
    const { disputed } = await this.call("disputed", {}).catch((error) => (this.warn(error.message), {}));
    if (disputed === undefined) return;
    const some = `You have seen them all. Raters still differ on ${disputed} of them, where the majority counts.`;
    place.textContent = disputed ? some : "No disagreements are left.";
  }

  count(change) {
    this.labelled = (this.labelled ?? 0) + change;
    const noun = this.mode === "blind" ? "blind label" : "label";
    this.status.textContent = `${this.labelled} ${noun}${this.labelled === 1 ? "" : "s"} of yours saved.`;
    this.awaited -= change;
    this.wait.replaceChildren(this.awaited > 0 ? `The run waits for your labels: ${this.awaited} to go.` : this.goOn);
    if (!this.sample || !change) return;
    this.sample.more -= change;
    this.sample.due -= Math.abs(change);
    this.sample.due > 0 ? this.sayIfEnough() : this.forecast();
  }

  // Between forecasts it only counts down, so that the number does not betray what one answer did.
  async forecast() {
    if (this.mode !== "blind" || this.task.awaited) return;
    const before = this.labelled;
    this.sample = null;
    const reply = await this.call("progress", {}).catch(() => null);
    if (!reply) return;
    const more = reply.more && Math.max(1, reply.more - (this.labelled - before));
    this.sample = { ...reply, more, enough: !more, due: Math.min(more || Infinity, LABELS_BETWEEN_FORECASTS) };
    this.sayIfEnough();
  }

  sayIfEnough() {
    const { enough, advice, more } = this.sample;
    this.enough.textContent = enough ? advice : `The sample needs about ${more} more, from any rater.`;
    this.enough.classList.toggle("eh-note", enough);
  }

  added(before) {
    return before.filter((old) => !old.value || (this.mode === "blind" && !old.random)).length;
  }

  answer(value) {
    const visible = this.onScreen.filter((card) => card.source);
    const chosen = visible.filter((card) => card.chosen);
    const rest = visible.filter((card) => !this.isGrid || (!card.answer && inView(card.picture)));
    const cards = chosen.length ? chosen : rest;
    if (!cards.length && visible.some((card) => !card.answer)) this.warn("Scroll to the images that have no label yet.");
    if (!cards.length) return;
    const step = { at: this.at, cards, shown: cards.map((card) => card.answer) };
    cards.forEach((card) => Object.assign(card, { answer: value, chosen: false }));
    this.history.push(step);
    this.save(step, async () => {
      step.before = (await this.call("answer", { images: cards.map((card) => card.id), value })).before;
      this.count(this.added(step.before));
    });
    if (visible.every((card) => card.answer)) this.at += this.onScreen.length;
    this.show();
  }

  undo() {
    const step = this.history.pop();
    if (!step) return;
    this.back(step);
    this.save(step, async () => {
      if (!step.before) return;
      await this.call("undo", { before: step.before });
      this.count(-this.added(step.before));
    });
  }

  // One at a time and in order, so that an undo never overtakes its answer.
  save(step, work) {
    this.saving = this.saving.then(work).then(
      () => {
        this.warn("");
        trigger("input");
      },
      (error) => {
        this.warn(`Not saved. ${error.message}`);
        if (step.at <= this.at) this.back(step);
      },
    );
  }

  back(step) {
    step.cards.forEach((card, i) => (card.answer = step.shown[i]));
    this.at = step.at;
    this.show();
  }

  move(direction) {
    if (direction > 0 && this.mode === "blind" && this.onScreen.some((card) => card.source && !card.answer)) {
      return this.warn("Skipping would bias the sample. If you cannot tell, answer “unclear”.");
    }
    this.at = Math.max(0, this.at + (direction > 0 ? this.onScreen.length : -this.size));
    this.show();
  }
}

let screen;
const start = () => {
  const task = JSON.parse(props.value);
  const root = element.querySelector("div");
  screen = task.shared && new Screen(root, task);
  if (!screen) root.replaceChildren(make("p", { className: "eh-empty" }, task.message));
};
watch("value", start);
start();

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("textarea, select, dialog *, input:not([type=radio], [type=checkbox], [readonly])");
  // Radio buttons, tabs and lists have their own use for the arrow keys.
  if (event.key.startsWith("Arrow") && event.target.matches("input, [role=tab]")) return;
  const action = screen?.keys.get(event.key.toLowerCase());
  if (!action || typing || !element.offsetParent || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat) action();
});
