// The reviewer's work. The browser keeps an item for each photo, so two tabs lose nothing of each
// other's. Items follow the run's name and the photo, and so outlive a rerun of the same folder.
const STORE = `wsl/1/${RUN.title}/`;
const itemOf = (photo) => `photo/${photo.digest}/${photo.name}`;
const reviews = new Map(); // by photo's number: its boxes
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

function loadWork() {
  let kept = new Set();
  try {
    kept = new Set(Object.keys(localStorage));
  } catch {
    if (RUN.editable) storageFailed();
  }
  reviews.clear();
  for (const photo of RUN.editable ? photos : []) {
    const boxes = (kept.has(STORE + itemOf(photo)) && recall(itemOf(photo))) || earlierReview(photo);
    if (boxes) reviews.set(photo.number, boxes);
  }
}

// Without `boxes`, the photo is again as the run left it.
function putReview(photo, boxes) {
  remember(itemOf(photo), boxes);
  const now = boxes ?? earlierReview(photo);
  if (now) reviews.set(photo.number, now);
  else reviews.delete(photo.number);
}

function review(photo, boxes) {
  const after = boxes?.map(({ name, box }) => ({ name, box: box.map((side) => Math.round(100 * side) / 100) }));
  steps.undo.push({ photo, boxes: reviews.get(photo.number) });
  steps.redo.length = 0;
  putReview(photo, after);
}

// Takes a step from "undo" or "redo", and returns the photo that it changed.
function retrace(direction) {
  const step = steps[direction].pop();
  if (!step) return undefined;
  steps[direction === "undo" ? "redo" : "undo"].push({ photo: step.photo, boxes: reviews.get(step.photo.number) });
  putReview(step.photo, step.boxes);
  return step.photo;
}
