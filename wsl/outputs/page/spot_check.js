// How many of a class's boxes are right, from a person's answers on a random few.
const SAMPLE = 10; // enough to tell a good class from a failed one, in a minute
const Z = 1.96; // for an interval of 95%
let check; // {size, pool, drawn, answers}: `drawn` has places in `pool`

// Wilson's score interval, which unlike the usual one holds for few answers, and near 0 and 1.
function wilson(right, count) {
  const share = right / count, spread = Z * Z / count;
  const half = Math.sqrt(spread * share * (1 - share) + spread * spread / 4);
  return [-half, half].map((offset) => clamp((share + spread / 2 + offset) / (1 + spread), 0, 1));
}

const wasTaught = (photo, row) => earlierAnswers(photo)?.some((answer) => answer.kind === RIGHT_BOX && isSameBox(answer, asBox(row)));

// The run's own boxes from the threshold up. A clip shows only its best.
function checkableBoxes() {
  const label = chosenLabel();
  return photos.filter((photo) => !data.earlier[photo.number]).flatMap((photo) => {
    const rows = photo.rows.filter((row) => row[0] === label && row[5] >= view.score && !wasTaught(photo, row));
    return (photo.picture ? rows : rows.slice(0, 1)).map((row) => ({ photo, row }));
  });
}

const checkKey = () => `check/${RUN.boxesId}/${view.score}/${view.class}`;

function sampleMore() {
  const drawn = new Set(check.drawn), wanted = Math.min(check.pool.length, drawn.size + SAMPLE);
  while (drawn.size < wanted) drawn.add(Math.floor(Math.random() * check.pool.length));
  check.drawn = [...drawn];
}

function describeCheck() {
  const { answers, pool } = check, right = answers.filter(Boolean).length, round = (share) => `${Math.round(100 * share)}%`;
  if (!pool.length) return `No box of “${view.class}” scores ${view.score} or more.`;
  const found = `${right} of ${answers.length} are right: ${round(right / answers.length)}.`;
  if (answers.length === pool.length) return `${found} That is every box.`;
  const [low, high] = wilson(right, answers.length).map(round);
  return `${found} Of all ${pool.length.toLocaleString("en")}, probably between ${low} and ${high} are (95% interval).`;
}

function drawCheck() {
  const { pool, drawn, answers } = check, next = pool[drawn[answers.length]];
  remember(checkKey(), { size: pool.length, drawn, answers });
  byId("check-title").textContent = `Spot check: “${view.class}”, scores from ${view.score}`;
  byId("check-text").textContent = next
    ? `${answers.length + 1} of ${drawn.length}. Does this box fit one whole “${view.class}”?`
    : describeCheck();
  byId("check-frame").replaceChildren();
  for (const id of ["check-frame", "right", "wrong"]) byId(id).hidden = !next;
  byId("check-more").hidden = Boolean(next) || drawn.length === pool.length;
  byId("check-back").disabled = !answers.length;
  byId("check-text").focus();
  if (!next) return;
  const picture = drawFitted(byId("check-frame"), next.photo, chosenLabel());
  if (next.photo.picture) drawBox(picture, next.photo, { ...asBox(next.row), score: undefined }, false); // a score would sway the answer
}

function startCheck() {
  const pool = checkableBoxes(), kept = recall(checkKey());
  check = { ...kept?.size === pool.length ? kept : { drawn: [], answers: [] }, pool };
  if (!check.drawn.length) sampleMore();
  byId("check").showModal();
  drawCheck();
}

// The answer about the box that is being shown, which training can use too.
function checkedAnswer(right) {
  const { photo, row } = check.pool[check.drawn[check.answers.length]];
  return [photo, aboutBox(asBox(row), right ? RIGHT_BOX : WRONG_BOX)];
}

function judge(right) {
  if (RUN.editable) giveAnswer(...checkedAnswer(right));
  check.answers.push(right);
}

function takeBack() {
  const right = check.answers.pop();
  if (RUN.editable) withdrawAnswer(...checkedAnswer(right));
}

function connectCheck() {
  const then = (act) => () => { act(); drawCheck(); };
  byId("start-check").onclick = startCheck;
  byId("right").onclick = then(() => judge(true));
  byId("wrong").onclick = then(() => judge(false));
  byId("check-back").onclick = then(takeBack);
  byId("check-more").onclick = then(sampleMore);
  byId("check").onclose = drawGallery;
  byId("check").onkeydown = ({ key, repeat, ctrlKey, metaKey }) => {
    const button = byId({ r: "right", w: "wrong", backspace: "check-back" }[key.toLowerCase()]);
    if (button && !button.hidden && !(repeat || ctrlKey || metaKey)) button.click();
  };
}
