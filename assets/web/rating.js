// Runs rating.html. A link keeps each answer on the server, and a packet keeps it in this browser.
const byId = (id) => document.getElementById(id);
const { cards, questions, packet, rater } = JSON.parse(byId("deck").textContent);
const PICTURES_AHEAD = 4;
const DOUBLE_TAP_MS = 250;
const FEW_ANSWERS = 7;
const NOT_A_GROUP = ["no_person", "several_people", "unclear"];

const make = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
};
const warn = (text) => Object.assign(byId("warning"), { textContent: text, hidden: !text });

class Server {
  address = (place) => `${location.pathname.replace(/\/$/, "")}/${place}`;
  picture = (card) => this.address(card.picture);
  isAnswered = (card) => card.answered;

  // With no value, the card's answer is taken back.
  async keep(card, value) {
    const query = value ? `?${new URLSearchParams({ answer: value })}` : "";
    const request = { method: value ? "PUT" : "DELETE", signal: AbortSignal.timeout?.(20000) };
    const reply = await fetch(this.address(card.place) + query, request).catch(() => null);
    if (!reply) throw new Error("The server did not answer. Check your connection, and try again.");
    if (!reply.ok) throw new Error([404, 409].includes(reply.status) ? await reply.text() : "Try again in a moment.");
    card.answered = Boolean(value);
  }

  // A picture that is lost for good can be passed with "Can't tell". One that did not arrive must be tried again.
  isLost = (card) => fetch(this.picture(card)).then((reply) => reply.status === 410, () => false);
}

class Browser {
  key = `evenhand-${packet.code}`;
  answers = {};
  picture = (card) => packet.pictures[card.picture];
  isAnswered = (card) => card.place in this.answers;
  isLost = () => true;

  constructor() {
    this.read();
    addEventListener("storage", (event) => event.key === this.key && (this.read(), show())); // from another tab
    byId("save").onclick = () => this.save();
  }

  read() {
    try {
      this.answers = JSON.parse(localStorage.getItem(this.key)) ?? {};
    } catch {
      // `keep` says so, once there is something to lose.
    }
  }

  keep(card, value) {
    if (value) this.answers[card.place] = value;
    else delete this.answers[card.place];
    try {
      localStorage.setItem(this.key, JSON.stringify(this.answers));
    } catch {
      warn("This browser keeps nothing for this page, so save your answers before you close or reload it.");
    }
  }

  // core/formats/packet_answers.py reads this.
  save() {
    const file = { evenhand_packet: packet.code, saved: Date.now() / 1000, answers: this.answers };
    const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 1)], { type: "application/json" }));
    make("a", { href, download: `answers-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.json` }).click();
  }
}

const store = packet ? new Browser() : new Server();
const pictures = new Map();
let reading = !cards.some(store.isAnswered);
// The card that an answer applies to. There is none until its picture is on screen, so a quick press cannot run ahead.
let onScreen = null;
let saving = false;
let turn = null;
let keys = new Map();

// The decoded image, or null if it cannot be had.
const pictureOf = (card) => {
  if (!pictures.has(card.picture)) {
    const image = make("img", { src: store.picture(card), alt: "The image to label" });
    pictures.set(card.picture, image.decode().then(() => image, () => null));
  }
  return pictures.get(card.picture);
};

const nextPlace = () => {
  const at = cards.findIndex((card) => !store.isAnswered(card));
  return at < 0 ? cards.length : at;
};

async function show() {
  const own = (turn = {});
  const at = nextPlace();
  const card = cards[at];
  onScreen = null;
  delete document.body.dataset.ready;
  const picture = card && !reading && (await pictureOf(card));
  const isLost = picture === null && (await store.isLost(card));
  if (own !== turn) return;
  drawFrame(at);
  if (card && !reading) drawCard(card, picture, isLost);
  await new Promise((done) => setTimeout(done, DOUBLE_TAP_MS));
  if (own !== turn) return;
  onScreen = reading ? null : card;
  document.body.dataset.ready = "";
  const ahead = cards.slice(at, at + PICTURES_AHEAD);
  for (const old of pictures.keys()) if (!ahead.some((each) => each.picture === old)) pictures.delete(old);
  ahead.forEach(pictureOf);
}

function drawFrame(at) {
  const done = cards.filter(store.isAnswered).length;
  const section = reading && cards.length ? "instructions" : at < cards.length ? "card" : "end";
  for (const id of ["instructions", "card", "end"]) byId(id).hidden = id !== section;
  document.querySelector("main").scrollTop = 0;
  byId("tools").hidden = section === "instructions";
  byId("count").textContent = `${done} of ${cards.length} answered`;
  Object.assign(byId("progress"), { max: cards.length || 1, value: done });
  byId("start").textContent = done ? "Go on" : "Start";
  byId("undo").disabled = at === 0;
  byId("save")?.classList.toggle("main", section === "end");
  byId("save")?.toggleAttribute("disabled", !done);
  keys = new Map(reading ? [] : [["z", undo]]);
}

function drawCard(card, picture, isLost) {
  const question = questions[card.attribute];
  const retry = make("button", { onclick: () => location.reload() }, "The image did not load. Try again");
  byId("picture").replaceChildren(picture ?? (isLost ? "This image is missing. Answer “Can’t tell”." : retry));
  byId("question").textContent = card.boxed ? question.boxed : question.whole;
  const focused = [...byId("answers").children].indexOf(document.activeElement);
  const buttons = question.options.map(({ value, text, key }) => {
    const disabled = !picture && !(isLost && value === "unclear");
    const onclick = () => onScreen && change(onScreen, value);
    if (key && !disabled) keys.set(key, onclick);
    const shortcut = key ? [make("kbd", { ariaHidden: true }, key.toUpperCase())] : [];
    return make("button", { onclick, disabled, className: NOT_A_GROUP.includes(value) ? "" : "group" }, ...shortcut, text);
  });
  byId("answers").replaceChildren(...buttons);
  byId("answers").classList.toggle("many", buttons.length > FEW_ANSWERS);
  buttons[focused]?.focus({ preventScroll: true });
}

// The page moves on only once an answer is kept, so none can be lost unnoticed.
async function change(card, value) {
  if (saving) return;
  saving = true;
  delete document.body.dataset.ready;
  warn("");
  try {
    await store.keep(card, value);
  } catch (error) {
    warn(`Not saved. ${error.message}`);
  }
  saving = false;
  show();
}

function undo() {
  const last = cards[nextPlace() - 1];
  if (last) change(last, null);
}

byId("undo").onclick = undo;
byId("start").onclick = () => ((reading = false), show());
byId("help").onclick = () => ((reading = true), show());
addEventListener("keydown", (event) => {
  if (!event.repeat && !event.ctrlKey && !event.metaKey && !event.altKey) keys.get(event.key.toLowerCase())?.();
});
show();
