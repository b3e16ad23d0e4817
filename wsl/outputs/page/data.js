// What the run found. A box is {name, box: [x1, y1, x2, y2], score}, in its photo's pixels.
const missingFile = (file) => `The file ${file} is missing or damaged. Copy the whole report folder, not only this page.`;
const data = received.get("photos") ?? { photos: [], earlier: {}, answers: {}, toFix: [], doubts: [], heated: [], nearest: {}, clips: {} };
const asBox = ([label, x1, y1, x2, y2, score]) => ({ name: RUN.classes[label], box: [x1, y1, x2, y2], score });
const photos = data.photos.map(([name, picture, width, height, digest, tags, rows], number) =>
  ({ number, name, picture, width, height, digest, tags, rows }));
const heated = new Set(data.heated);
const doubtsOf = new Map();
for (const [number, label, kind] of data.doubts) {
  doubtsOf.set(number, [...doubtsOf.get(number) ?? [], { label, kind }]);
}

const pickKey = (photo, label) => `${photo.number}-${label}`;
const isSameBox = (a, b) => a.name === b.name && a.box.every((side, i) => Math.abs(side - b.box[i]) < 0.05); // but for rounding
const bestScore = (photo, label) => photo.rows.find((row) => row[0] === label)?.[5];

// Those from the threshold up, and each class's best, so that no tag is left without a box.
function proposedBoxes(photo, threshold) {
  const isBest = (row) => row === photo.rows.find((other) => other[0] === row[0]);
  return photo.rows.filter((row) => row[5] >= threshold || isBest(row)).map(asBox);
}

function describeDoubt({ label, kind }) {
  const name = RUN.classes[label];
  return kind === "missing"
    ? `Not tagged “${name}”, but something here looks like it. Is the tag missing?`
    : `Tagged “${name}”, but nothing here looks much like it. Is the tag wrong, or is it hard to see?`;
}

const requests = new Map();
function loadScript(name) {
  if (!requests.has(name)) {
    requests.set(name, new Promise((resolve) => {
      const finish = () => {
        if (!received.has(name)) complain(missingFile(`data/${name}.js`));
        resolve(received.get(name));
      };
      add(document.head, "script", { src: `data/${name}.js`, onload: finish, onerror: finish });
    }));
  }
  return requests.get(name);
}

const loadChunk = (kind, photo) => loadScript(`${kind}-${Math.floor(photo.number / RUN.chunk)}`);

async function heatOf(photo, label) {
  if (!heated.has(photo.number)) return undefined;
  return (await loadChunk("heat", photo))?.[pickKey(photo, label)];
}

// A bit for each cell of the mask of each of the photo's rows.
async function masksOf(photo) {
  const packed = (await loadChunk("masks", photo))?.[photo.number];
  if (!packed) return undefined;
  const bytes = new Blob([Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0))]);
  return new Uint8Array(await new Response(bytes.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
}
