// Drawing a box around a missed person: see dialogs/people.html. The form's four numbers are the box, in percent.
const SIDES = ["left", "top", "right", "bottom"];
const percent = (value) => Math.min(100, Math.max(0, Math.round(value * 10) / 10));
const boxOf = (form) => SIDES.map((side) => form.elements[side].valueAsNumber);

const showBox = (form) => {
  const [left, top, right, bottom] = boxOf(form);
  const draft = form.querySelector(".eh-draft");
  draft.hidden = !(left < right && top < bottom);
  draft.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
};
const setBox = (form, box) => {
  SIDES.forEach((side, i) => (form.elements[side].value = percent(box[i])));
  showBox(form);
};

document.addEventListener("input", (event) => {
  if (event.target.form?.querySelector(".eh-canvas")) showBox(event.target.form);
});

document.addEventListener("pointerdown", (press) => {
  const canvas = press.target.closest(".eh-canvas");
  if (!canvas || press.button) return;
  const frame = canvas.getBoundingClientRect();
  const place = (event) => [(100 * (event.clientX - frame.left)) / frame.width, (100 * (event.clientY - frame.top)) / frame.height];
  const [startX, startY] = place(press);
  canvas.setPointerCapture(press.pointerId);
  canvas.onpointermove = (move) => {
    const [x, y] = place(move);
    setBox(canvas.closest("form"), [Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)]);
  };
  canvas.onlostpointercapture = () => (canvas.onpointermove = null);
});

// The arrow keys move the box, or with Shift its lower right corner. The first press puts one in the middle.
document.addEventListener("keydown", (event) => {
  if (!event.target.matches(".eh-canvas")) return;
  const form = event.target.closest("form");
  if (event.key === "Enter") return form.requestSubmit();
  const step = { ArrowLeft: [-2, 0], ArrowRight: [2, 0], ArrowUp: [0, -2], ArrowDown: [0, 2] }[event.key];
  if (!step) return;
  event.preventDefault();
  if (form.querySelector(".eh-draft").hidden) return setBox(form, [40, 30, 60, 70]);
  const [left, top, right, bottom] = boxOf(form);
  if (event.shiftKey) return setBox(form, [left, top, Math.max(left + 2, right + step[0]), Math.max(top + 2, bottom + step[1])]);
  const x = Math.min(Math.max(step[0], -left), 100 - right);
  const y = Math.min(Math.max(step[1], -top), 100 - bottom);
  setBox(form, [left + x, top + y, right + x, bottom + y]);
});
