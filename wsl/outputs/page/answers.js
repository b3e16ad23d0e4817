// Cheap answers. One is {name, kind, box}, and says nothing about the rest of its photo.
const [RIGHT_BOX, WRONG_BOX, CLICK, WRONG_TAG, MISSING_TAG] = RUN.answerKinds;
const ANSWER_TEXTS = {
  [RIGHT_BOX]: "box is right", [WRONG_BOX]: "box is wrong", [CLICK]: "pointed at", [WRONG_TAG]: "tag is wrong", [MISSING_TAG]: "tag is missing",
};
const NOWHERE = [0, 0, 0, 0]; // the box of an answer about a tag
const SAME_OBJECT = 0.5; // the IoU from which a right box takes the place of one of the run's

const aboutBox = ({ name, box }, kind) => ({ name, kind, box: rounded(box) });
const aboutTag = (name, kind) => ({ name, kind, box: NOWHERE });
const isOfTag = ({ kind }) => kind === WRONG_TAG || kind === MISSING_TAG;
const isSameAnswer = (a, b) => a.kind === b.kind && isSameBox(a, b);
const hasAnswer = (photo, answer) => answersOf(photo).some((own) => isSameAnswer(own, answer));
const describeAnswer = ({ name, kind }) => `${name}: ${ANSWER_TEXTS[kind]}`;

function contradict(a, b) {
  const kinds = [a.kind, b.kind];
  if (a.name !== b.name || a.kind === b.kind) return false;
  return kinds.includes(WRONG_BOX) ? kinds.includes(RIGHT_BOX) && isSameBox(a, b) : kinds.includes(WRONG_TAG);
}

const withAnswer = (photo, answer) => [...answersOf(photo).filter((own) => !contradict(own, answer) && !isSameAnswer(own, answer)), answer];

// A wrong tag takes its boxes out of a reviewed photo.
function giveAnswer(photo, answer) {
  const boxes = answer.kind === WRONG_TAG && reviews.get(photo.number)?.filter(({ name }) => name !== answer.name);
  changeWork(photo, { answers: withAnswer(photo, answer), ...boxes && { photo: boxes } });
}

function withdrawAnswer(photo, answer) {
  changeWork(photo, { answers: answersOf(photo).filter((own) => !isSameAnswer(own, answer)) });
}

const toggleAnswer = (photo, answer) => (hasAnswer(photo, answer) ? withdrawAnswer : giveAnswer)(photo, answer);

function iou(a, b) {
  const area = ([x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);
  const shared = area(a.map((side, i) => (i < 2 ? Math.max : Math.min)(side, b[i])));
  return shared / (area(a) + area(b) - shared);
}

// What accepting the photo would save: the run's boxes, less the wrong ones and with the right ones.
function standingBoxes(photo, threshold) {
  if (reviews.has(photo.number)) return reviews.get(photo.number);
  const right = answersOf(photo).filter(({ kind }) => kind === RIGHT_BOX);
  const isWrong = (item) => hasAnswer(photo, aboutBox(item, WRONG_BOX)) || hasAnswer(photo, aboutTag(item.name, WRONG_TAG));
  const isConfirmed = (item) => right.some((own) => isSameBox(own, item));
  const isReplaced = (item) => others.some(({ name, box }) => name === item.name && iou(box, item.box) >= SAME_OBJECT);
  const proposed = proposedBoxes(photo, threshold), others = right.filter((own) => !proposed.some((item) => isSameBox(own, item)));
  const kept = proposed.filter((item) => !isWrong(item) && (isConfirmed(item) || !isReplaced(item)));
  return [...kept, ...others].map((item) => ({ ...item, right: isConfirmed(item) }));
}
