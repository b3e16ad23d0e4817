// One photo, large. Once it is accepted or changed, exactly the boxes that it shows are saved.
const HANDLES = ["nw", "n", "ne", "e", "se", "s", "sw", "w"];
const viewer = { photo: undefined, picture: undefined, boxes: [], selected: -1, label: undefined, weaker: false, drawing: false, aim: undefined };

function openPhoto(number) {
  const step = view.photo < 0;
  view.photo = number;
  writeAddress(step);
  showViewer();
}

function closePhoto() {
  const place = listed.indexOf(viewer.photo);
  view.photo = -1;
  viewer.aim = undefined;
  if (place >= 0) view.page = 1 + Math.floor(place / PAGE);
  showViewer();
  if (["reviewed", "answered"].includes(view.list)) chooseListed();
  drawGallery();
  writeAddress();
  if (place >= 0) byId("gallery").children[place % PAGE]?.querySelector(".frame").focus();
}

// Brings the dialog in line with the view.
function showViewer() {
  const photo = photos[view.photo];
  if (photo && photo !== viewer.photo) {
    Object.assign(viewer, { selected: -1, label: leadingLabel(photo), weaker: false, drawing: false });
    Object.assign(lens, { zoom: 1, centre: [photo.width / 2, photo.height / 2] });
    viewer.aim &&= [...lens.centre];
    const name = RUN.classes[doubtsOf.get(photo.number)?.[0].label];
    byId("label").value = view.list === "doubts" && name || (RUN.classes[viewer.label] ?? view.class);
  }
  viewer.photo = photo;
  if (!photo) return byId("viewer").close();
  if (!byId("viewer").open) byId("viewer").showModal();
  drawViewer();
  byId("stage").focus();
}

function neighbour(offset) {
  const place = listed.indexOf(viewer.photo);
  return place < 0 ? undefined : listed[place + offset];
}

function goBy(offset) {
  if (neighbour(offset)) openPhoto(neighbour(offset).number);
}

const leastShown = () => viewer.weaker ? -Number.MAX_VALUE : view.score;

function drawViewer() {
  const { photo } = viewer;
  viewer.boxes = standingBoxes(photo, leastShown());
  if (reviews.has(photo.number)) viewer.aim = undefined;
  if (!viewer.boxes[viewer.selected]) viewer.selected = -1;
  byId("stage").replaceChildren();
  byId("stage").classList.toggle("drawing", viewer.drawing || Boolean(viewer.aim));
  viewer.picture = drawPicture(byId("stage"), photo, viewer.label);
  if (view.heat) drawHeat(viewer.picture, photo, viewer.label);
  drawBoxes();
  drawPanel();
  placePicture();
}

function drawBoxes() {
  viewer.picture.querySelectorAll(".box, .mark").forEach((element) => element.remove());
  drawMarks(viewer.picture, viewer.photo);
  if (viewer.aim) placeBox(add(viewer.picture, "div", { className: "mark aim" }), viewer.photo, [...viewer.aim, ...viewer.aim]);
  (viewer.photo.picture ? viewer.boxes : []).forEach((box, number) => {
    const element = drawBox(viewer.picture, viewer.photo, box);
    if (RUN.maskSide && view.masks) drawMask(element, viewer.photo, box);
    if (number !== viewer.selected) return;
    element.classList.add("selected");
    for (const sides of HANDLES) add(element, "b", { className: [...sides].join(" ") }).dataset.sides = sides;
  });
}

function select(number) {
  viewer.selected = number;
  const name = viewer.boxes[number]?.name, label = RUN.classes.indexOf(name);
  if (name !== undefined) byId("label").value = name;
  if (viewer.photo.tags.includes(label) && label !== viewer.label) {
    viewer.label = label;
    if (view.heat || !RUN.editable) return drawViewer();
  }
  drawBoxes();
  drawPanel();
}

function describeState() {
  const boxes = counted(viewer.boxes.length, "box", "boxes");
  if (!reviews.has(viewer.photo.number)) return `Not reviewed. Accepting it, or changing a box, saves the ${boxes} that you see.`;
  const state = viewer.boxes.length ? `Reviewed, with ${boxes}.` : "Reviewed: there is nothing to box here.";
  return listed.at(-1) === viewer.photo ? `${state} It is the last of this list.` : state;
}

function toggleMasks() {
  view.masks = Number(!view.masks);
  writeAddress();
  drawViewer();
}

function drawPanel() {
  const { photo, boxes, selected } = viewer, place = listed.indexOf(photo), reviewed = reviews.has(photo.number);
  byId("photo-name").textContent = photo.name;
  byId("place").textContent = place < 0 ? "" : `${place + 1} of ${listed.length}`;
  byId("tags").textContent = describeTags(photo);
  byId("doubts").replaceChildren();
  drawDoubts(byId("doubts"), photo, showViewer);
  drawAnswering();
  Object.assign(byId("state"), { textContent: describeState(), className: reviewed ? "done" : "" });
  const focused = byId("box-list").contains(document.activeElement);
  byId("box-list").replaceChildren();
  boxes.forEach((box, number) => {
    const textContent = describeBox(box);
    const row = add(byId("box-list"), "button", { textContent, ariaPressed: String(number === selected), onclick: () => select(number) });
    row.style.setProperty("--colour", boxColour(box.name));
  });
  const weaker = standingBoxes(photo, -Infinity).length - boxes.length;
  Object.assign(byId("weaker"), { hidden: !weaker, textContent: `Show ${counted(weaker, "weaker box", "weaker boxes")}` });
  const usable = {
    previous: neighbour(-1), next: neighbour(1), delete: selected >= 0, reset: reviewed || answers.has(photo.number),
    undo: steps.undo.length, redo: steps.redo.length,
  };
  for (const [id, able] of Object.entries(usable)) byId(id).disabled = !able;
  if (focused || document.activeElement.disabled) (focused && byId("box-list").children[selected] || byId("stage")).focus();
  byId("draw").ariaPressed = String(viewer.drawing);
  byId("viewer-heat").ariaPressed = String(Boolean(view.heat));
  byId("viewer-masks").ariaPressed = String(Boolean(view.masks));
  drawLegend(byId("viewer-legend"), photo.tags.includes(viewer.label) ? viewer.label : undefined);
  drawSaveButtons();
}

function connectViewer() {
  byId("close").onclick = closePhoto;
  byId("viewer").onclose = () => viewer.photo && !byId("viewer").open && closePhoto();
  byId("previous").onclick = () => goBy(-1);
  byId("next").onclick = () => goBy(1);
  byId("zoom-in").onclick = zoomIn;
  byId("zoom-out").onclick = () => zoomBy(1 / ZOOM_STEP);
  byId("viewer-heat").onclick = toggleHeat;
  byId("viewer-masks").onclick = toggleMasks;
  byId("weaker").onclick = () => { Object.assign(viewer, { weaker: true, selected: -1 }); showViewer(); };
  new ResizeObserver(() => viewer.photo && placePicture()).observe(byId("stage"));
}
