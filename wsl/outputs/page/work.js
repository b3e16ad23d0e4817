// The reviewer's work. The browser keeps an item for each photo, so two tabs lose nothing of each
// other's. Items follow the run's name and the photo, and so outlive a rerun of the same folder.
const STORE = `wsl/1/${RUN.title}/`;
const itemOf = (photo, ledger) => `${ledger}/${photo.digest}/${photo.name}`;
const reviews = new Map(); // by photo's number: its boxes
const answers = new Map(); // and its answers
const answersOf = (photo) => answers.get(photo.number) ?? [];
const rounded = (box) => box.map((side) => Math.round(100 * side) / 100);
const steps = { undo: [], redo: [] };
let storageWorks = true;

function storageFailed() {
  storageWorks = false;
  complain("This browser is not keeping your work. Save corrections.json before you close or reload the page.");
}

function remember(key, value) {
  try {
    if (value === undefined) localStorage.removeItem(STORE + key);
    else localStorage.setItem(STORE + key, JSON.stringify(value));
  } catch {
    storageFailed();
  }
}

function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(STORE + key)) ?? undefined;
  } catch {
    return undefined;
  }
}

// What the run itself was given as a correction, if anything.
const earlierReview = (photo) => data.earlier[photo.number]?.map(asBox).map(({ name, box }) => ({ name, box }));
const earlierAnswers = (photo) => data.answers[photo.number]?.map(([label, kind, ...box]) => ({ name: RUN.classes[label], kind, box }));

// The two kinds of work, by what their items are called.
const LEDGERS = {
  photo: { now: reviews, earlier: earlierReview, counts: Boolean },
  answers: { now: answers, earlier: earlierAnswers, counts: (list) => list?.length },
};

function setWork(ledger, photo, own) {
  const { now, earlier, counts } = LEDGERS[ledger], value = own ?? earlier(photo);
  if (counts(value)) now.set(photo.number, value);
  else now.delete(photo.number);
}

// Whether it differs from what the run was given.
function isOwnWork(ledger, photo) {
  const { now, earlier } = LEDGERS[ledger];
  return JSON.stringify(now.get(photo.number)) !== JSON.stringify(earlier(photo));
}

function loadWork() {
  let kept = new Set();
  try {
    kept = new Set(Object.keys(localStorage));
  } catch {
    if (RUN.editable) storageFailed();
  }
  for (const ledger of RUN.editable ? Object.keys(LEDGERS) : []) {
    for (const photo of photos) {
      const item = itemOf(photo, ledger);
      setWork(ledger, photo, kept.has(STORE + item) ? recall(item) : undefined);
    }
  }
}

// `work` may have a value for each ledger. With undefined, that is again as the run left it.
function putWork(photo, work) {
  for (const [ledger, own] of Object.entries(work)) {
    remember(itemOf(photo, ledger), own);
    setWork(ledger, photo, own);
  }
}

const stepOf = (photo) => ({ photo, work: { photo: reviews.get(photo.number), answers: answersOf(photo) } });

function changeWork(photo, work) {
  steps.undo.push(stepOf(photo));
  steps.redo.length = 0;
  putWork(photo, work);
}

// `from` is the least score of the boxes that were shown, by which training tells what was deleted.
function review(photo, boxes, from = view.score) {
  if (!boxes) return changeWork(photo, { photo: undefined, answers: undefined });
  if (!reviews.has(photo.number)) remember(itemOf(photo, "from"), from);
  const standing = answersOf(photo).filter(({ name, kind }) => kind !== WRONG_TAG || !boxes.some((box) => box.name === name));
  const work = { photo: boxes.map(({ name, box }) => ({ name, box: rounded(box) })) };
  changeWork(photo, standing.length < answersOf(photo).length ? { ...work, answers: standing } : work);
}

// Takes a step from "undo" or "redo", and returns the photo that it changed.
function retrace(direction) {
  const step = steps[direction].pop();
  if (!step) return undefined;
  steps[direction === "undo" ? "redo" : "undo"].push(stepOf(step.photo));
  putWork(step.photo, step.work);
  return step.photo;
}
