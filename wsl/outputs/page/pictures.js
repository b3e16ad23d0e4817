// A photo with its boxes and heat map, at any size.
const HEAT_COLOURS = [[20, 10, 70], [130, 35, 130], [240, 95, 60], [255, 250, 150]]; // ever lighter
const boxColour = (name) => `hsl(${(50 + RUN.classes.indexOf(name) * RUN.hueStep) % 360} 90% 68%)`;

// In video, the picture is the GIF of one class, with its box already drawn.
function drawPicture(parent, photo, label) {
  const picture = add(parent, "div", { className: "picture" }, { aspectRatio: photo.width / photo.height });
  const src = photo.picture ?? data.clips[pickKey(photo, label)];
  const explain = (textContent) => add(picture, "p", { className: "absent", textContent });
  if (src) add(picture, "img", { src, alt: "", draggable: false, onerror: () => explain(`The picture ${src} is missing.`) });
  else explain("No picture: nothing was boxed here.");
  return picture;
}

// As large as fits a frame that is a CSS container.
function drawFitted(frame, photo, label) {
  const picture = drawPicture(frame, photo, label);
  picture.style.width = `min(100cqw, ${100 * photo.width / photo.height}cqh)`;
  return picture;
}

function placeBox(element, photo, [x1, y1, x2, y2]) {
  Object.assign(element.style, {
    left: percent(x1 / photo.width), width: percent((x2 - x1) / photo.width),
    top: percent(y1 / photo.height), height: percent((y2 - y1) / photo.height),
  });
}

const describeBox = ({ name, score, right }, named = true) => [right && "✓", named && name, score?.toFixed(2)].filter(Boolean).join(" ");

function drawBox(picture, photo, item, named = true) {
  const { name, box, score } = item;
  const element = add(picture, "div", { className: score < view.score ? "box weak" : "box" });
  element.style.setProperty("--colour", boxColour(name));
  placeBox(element, photo, box);
  const textContent = describeBox(item, named);
  if (textContent) add(element, "span", { textContent });
  return element;
}

// Only a box that is still as the run found it has one.
async function drawMask(element, photo, box) {
  const row = photo.rows.findIndex((own) => isSameBox(asBox(own), box)), side = RUN.maskSide;
  const bits = row >= 0 && await (photo.masks ??= masksOf(photo));
  if (!bits) return;
  const pixels = new ImageData(side, side), first = row * side * side / 8;
  for (let i = 0; i < side * side; i++) pixels.data[4 * i + 3] = bits[first + (i >> 3)] & 128 >> i % 8 ? 255 : 0;
  const pen = add(element, "canvas", { className: "mask", width: side, height: side }).getContext("2d");
  pen.putImageData(pixels, 0, 0);
  Object.assign(pen, { globalCompositeOperation: "source-in", fillStyle: boxColour(box.name) }).fillRect(0, 0, side, side);
}

// A click is a dot, and a wrong box a red outline. A right box is among the photo's own.
function drawMarks(picture, photo, shown = () => true) {
  for (const { name, kind, box } of reviews.has(photo.number) ? [] : answersOf(photo).filter(shown)) {
    if (kind !== CLICK && kind !== WRONG_BOX) continue;
    const element = add(picture, "div", { className: kind === CLICK ? "mark dot" : "mark crossed" });
    element.style.setProperty("--colour", boxColour(name));
    placeBox(element, photo, box);
    add(element, "span", { textContent: kind === CLICK ? name : `✗ ${name}` });
  }
}

function heatColour(level) {
  const place = level / 256 * (HEAT_COLOURS.length - 1), below = Math.floor(place);
  return HEAT_COLOURS[below].map((value, i) => value + (place - below) * (HEAT_COLOURS[below + 1][i] - value));
}

async function drawHeat(picture, photo, label) {
  const heat = await heatOf(photo, label);
  if (!heat) return;
  const levels = atob(heat.levels);
  const canvas = add(picture, "canvas", { width: heat.width, height: levels.length / heat.width });
  const pixels = new ImageData(canvas.width, canvas.height);
  for (let i = 0; i < levels.length; i++) pixels.data.set([...heatColour(levels.charCodeAt(i)), 255], 4 * i);
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

function drawLegend(legend, label) {
  legend.replaceChildren();
  legend.hidden = !view.heat;
  if (label === undefined) return add(legend, "span", { textContent: "Only a photo's tags have heat maps." });
  add(legend, "span", { textContent: "unlike" });
  add(legend, "i", {}, { background: `linear-gradient(90deg, ${HEAT_COLOURS.map((rgb) => `rgb(${rgb})`)})` });
  add(legend, "span", { textContent: `like ${label === null ? "its tag" : `“${RUN.classes[label]}”`}` });
}

function drawNearest(parent, photo, label) {
  const [number, x1, y1, x2, y2] = data.nearest[pickKey(photo, label)] ?? [];
  if (!photos[number]?.picture) return;
  const holder = add(parent, "button", { className: "nearest", title: photos[number].name, onclick: () => openPhoto(number) });
  add(holder, "span", { innerText: "most alike\nwithout the tag" });
  add(add(holder, "span", { className: "crop" }), "img", { src: photos[number].picture, alt: "" }, {
    width: percent(1 / (x2 - x1)), height: percent(1 / (y2 - y1)),
    left: percent(-x1 / (x2 - x1)), top: percent(-y1 / (y2 - y1)),
  });
}
