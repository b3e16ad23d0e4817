// The controls that give cheap answers. Pressing one again takes its answer back.
const ANSWER_KEYS = { r: "box-right", w: "box-wrong", p: "point", t: "tag-answer" };
const AIM_STEP = 12; // pixels on the screen; Shift makes it one

// The chosen box, or the only one.
const boxInQuestion = () => viewer.boxes[viewer.boxes.length === 1 ? 0 : viewer.selected];

// The answer that was given about the chosen class's tag, or else the one that could be.
function tagInQuestion() {
  const name = byId("label").value, tagged = viewer.photo.tags.includes(RUN.classes.indexOf(name));
  return answersOf(viewer.photo).find((own) => own.name === name && isOfTag(own)) ?? aboutTag(name, tagged ? WRONG_TAG : MISSING_TAG);
}

function answerInViewer(answer) {
  toggleAnswer(viewer.photo, answer);
  if (answer.kind !== RIGHT_BOX) viewer.selected = -1;
  drawViewer();
}

function togglePointing() {
  Object.assign(viewer, { aim: viewer.aim ? undefined : [...lens.centre], drawing: false, selected: -1 });
  showViewer();
}

const intoPhoto = ([x, y]) => [clamp(x, 0, viewer.photo.width), clamp(y, 0, viewer.photo.height)];

function moveAim(across, down, finely) {
  const step = (finely ? 1 : AIM_STEP) / screenScale();
  viewer.aim = intoPhoto([viewer.aim[0] + across * step, viewer.aim[1] + down * step]);
  drawBoxes();
}

function clickAt(point) {
  if (intoPhoto(point).some((value, axis) => value !== point[axis])) return;
  viewer.aim = point;
  answerInViewer(aboutBox({ name: byId("label").value, box: [...point, ...point] }, CLICK));
}

function describeAnswering() {
  if (reviews.has(viewer.photo.number)) return "This photo is reviewed, so its boxes already say it all.";
  if (viewer.aim) return `Click each “${byId("label").value}”, or move the ring with the arrows and press Enter.`;
  return boxInQuestion() || !viewer.boxes.length ? "These answers say nothing about the rest of the photo." : "Choose a box to call it right or wrong, with no need to fix the rest.";
}

function drawAnswering() {
  if (!RUN.editable) return;
  const { photo } = viewer, reviewed = reviews.has(photo.number), box = boxInQuestion(), tag = tagInQuestion();
  byId("answer-hint").textContent = describeAnswering();
  Object.assign(byId("box-right"), { disabled: reviewed || !box, ariaPressed: String(Boolean(box?.right)) });
  byId("box-wrong").disabled = reviewed || !box;
  Object.assign(byId("point"), { disabled: reviewed, ariaPressed: String(Boolean(viewer.aim)) });
  Object.assign(byId("tag-answer"), {
    textContent: `Tag “${tag.name}” is ${tag.kind === WRONG_TAG ? "wrong" : "missing"}`, ariaPressed: String(hasAnswer(photo, tag)),
  });
  byId("answer-list").replaceChildren();
  for (const answer of answersOf(photo)) {
    const onclick = () => { answerInViewer(answer); byId("stage").focus(); };
    add(byId("answer-list"), "button", { textContent: `${describeAnswer(answer)} ×`, title: "Take this answer back", onclick });
  }
}

// Each question about the photo's tags, with the button that says yes.
function drawDoubts(parent, photo, redraw) {
  for (const doubt of doubtsOf.get(photo.number) ?? []) {
    const answer = aboutTag(RUN.classes[doubt.label], doubt.kind === "missing" ? MISSING_TAG : WRONG_TAG);
    const holder = add(parent, "div", { className: "doubt", textContent: describeDoubt(doubt) });
    const id = `${parent.id}-doubt-${pickKey(photo, doubt.label)}`, textContent = `The ${ANSWER_TEXTS[answer.kind]}`;
    const onclick = () => { toggleAnswer(photo, answer); redraw(); byId(id).focus({ preventScroll: true }); };
    if (RUN.editable) add(holder, "button", { id, textContent, ariaPressed: String(hasAnswer(photo, answer)), onclick });
  }
}

function connectAnswering() {
  byId("box-right").onclick = () => answerInViewer(aboutBox(boxInQuestion(), RIGHT_BOX));
  byId("box-wrong").onclick = () => answerInViewer(aboutBox(boxInQuestion(), WRONG_BOX));
  byId("point").onclick = togglePointing;
  byId("tag-answer").onclick = () => answerInViewer(tagInQuestion());
}
