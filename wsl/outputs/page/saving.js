// corrections.json: writing it, and taking one back in.
const FILE_NAME = "corrections.json";
let savedMark; // of the file that was last saved

const inOrder = (work) => [...work.keys()].sort((a, b) => a - b).map((number) => photos[number]);
const entryOf = ({ name, digest, width, height }) => ({ name, digest, width, height });
const answerCount = () => [...answers.values()].reduce((sum, own) => sum + own.length, 0);

function reviewEntry(photo) {
  const shown = proposedBoxes(photo, recall(itemOf(photo, "from")) ?? RUN.threshold);
  return {
    ...entryOf(photo),
    boxes: reviews.get(photo.number).map(({ name, box }) => ({ class: name, box })),
    [RUN.boxesField]: shown.map(({ name, box, score }) => [name, ...box, score].join(" ")),
  };
}

function answerEntries(photo) {
  return answersOf(photo).map(({ name, kind, box }) => {
    const place = kind === CLICK ? { point: box.slice(0, 2) } : isOfTag({ kind }) ? {} : { box };
    return { ...entryOf(photo), class: name, answer: kind, ...place };
  });
}

function correctionsText() {
  return JSON.stringify({ ...RUN.format, run: RUN.boxesId, photos: inOrder(reviews).map(reviewEntry), answers: inOrder(answers).flatMap(answerEntries) });
}

function describeWork(photoCount, answered, noun = "photo") {
  const parts = [photoCount && counted(photoCount, noun), answered && counted(answered, "answer")];
  return parts.filter(Boolean).join(" and ") || "nothing new";
}

function markOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash, 31) + text.charCodeAt(i) | 0;
  return `${text.length}/${hash}`;
}

function hasUnsavedWork() {
  const isNew = (number) => Object.keys(LEDGERS).some((ledger) => isOwnWork(ledger, photos[number]));
  const touched = [...reviews.keys(), ...answers.keys(), ...Object.keys(data.answers)];
  return touched.some(isNew) && markOf(correctionsText()) !== (savedMark ?? recall("saved"));
}

function drawSaveButtons() {
  const unsaved = hasUnsavedWork(), count = reviews.size + answerCount();
  for (const button of document.querySelectorAll(".save")) {
    Object.assign(button, { disabled: !count, textContent: `Save ${FILE_NAME} (${count})` });
    button.classList.toggle("main", unsaved);
  }
}

function save() {
  if (!reviews.size && !answers.size) return;
  const text = correctionsText(), link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(new Blob([text], { type: "application/json" })), download: FILE_NAME }).click();
  remember("saved", savedMark = markOf(text));
  drawSaveButtons();
  byId("saved-count").textContent = describeWork(reviews.size, answerCount(), "reviewed photo");
  byId("saved").showModal();
}

function readBox(photo, name, box) {
  if (!RUN.classes.includes(name)) throw Error(`this run has no class “${name}”`);
  if (box?.length !== 4 || !box.every(Number.isFinite)) throw Error(`a box or point of ${photo.name} lacks its numbers`);
  return { name, box };
}

function readAnswer(photo, { class: name, answer: kind, box, point }) {
  if (!Object.hasOwn(ANSWER_TEXTS, kind)) throw Error(`“${kind}” is no answer about ${photo.name}`);
  const place = kind === CLICK ? point?.concat(point) : isOfTag({ kind }) ? NOWHERE : box;
  return { name, kind, box: readBox(photo, name, place).box };
}

// The file's photos with their boxes, and with each answer. Anything that does not fit refuses the whole file.
function readCorrections(text) {
  const content = JSON.parse(text);
  if (content?.format !== RUN.format.format) throw Error(`it is not a ${FILE_NAME}`);
  if (!(content.format_version <= RUN.format.format_version)) throw Error("it is of a later wsl than this report");
  const byDigest = new Map(photos.map((photo) => [photo.digest, photo]));
  const byItem = new Map(photos.map((photo) => [itemOf(photo, ""), photo]));
  const read = (entries = [], parse) => entries.map((entry) => {
    const photo = byItem.get(itemOf(entry, "")) ?? byDigest.get(entry.digest);
    if (!photo) throw Error(`this run has no photo ${entry.name}`);
    return [photo, parse(photo, entry)];
  });
  return [read(content.photos, (photo, { boxes }) => boxes.map((item) => readBox(photo, item.class, item.box))), read(content.answers, readAnswer)];
}

// What was done in this page outweighs the file, and the file what the run was given.
function merge(reviewed, answered) {
  const fresh = reviewed.filter(([photo]) => !isOwnWork("photo", photo));
  const isOwn = (photo, answer) => !earlierAnswers(photo)?.some((old) => isSameAnswer(old, answer));
  const unheard = answered.filter(([photo, answer]) => !hasAnswer(photo, answer));
  const agreed = unheard.filter(([photo, answer]) => !answersOf(photo).some((own) => contradict(own, answer) && isOwn(photo, own)));
  for (const [photo, boxes] of fresh) review(photo, boxes, RUN.threshold);
  for (const [photo, answer] of agreed) changeWork(photo, { answers: withAnswer(photo, answer) });
  return { taken: [fresh.length, agreed.length], kept: [reviewed.length - fresh.length, unheard.length - agreed.length] };
}

async function openCorrections({ target }) {
  const [file] = target.files;
  try {
    const { taken, kept } = merge(...readCorrections(await file.text()));
    byId("opened").textContent = `Took ${describeWork(...taken)} from ${file.name}.` +
      (kept.some(Boolean) ? ` Kept your own work in place of ${describeWork(...kept)}.` : "");
    showList({ list: taken[1] && !taken[0] ? "answered" : "reviewed", search: "" });
  } catch (error) {
    byId("opened").textContent = `Nothing was taken from ${file.name}: ${error.message}.`;
  }
  target.value = "";
}

function connectSaving() {
  for (const button of document.querySelectorAll(".save")) button.onclick = save;
  byId("open").onclick = () => byId("file").click();
  byId("file").onchange = openCorrections;
  addEventListener("beforeunload", (event) => { if (!storageWorks && hasUnsavedWork()) event.preventDefault(); });
}
