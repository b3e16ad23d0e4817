// What can be done to the open photo's boxes, and the keys that do it.
const MIN_SIDE = 1; // of a box, in the photo's pixels
const KEY_STEP = 4, PAN_STEP = 60; // pixels on the screen, so zooming in makes them finer
const NEW_BOX = 0.3; // the share of the visible photo's sides that a box made by key starts with
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function commit(boxes, selected = viewer.selected) {
  review(viewer.photo, boxes, leastShown());
  const redraw = viewer.drawing || viewer.aim || !boxes;
  Object.assign(viewer, { boxes: reviews.get(viewer.photo.number) ?? [], selected, drawing: false });
  if (redraw) return drawViewer();
  drawBoxes();
  drawPanel();
}

function changeSelected(change) {
  commit(viewer.boxes.map((item, number) => number === viewer.selected ? { ...item, ...change } : item));
}

function addBox(box) {
  commit([...viewer.boxes, { name: byId("label").value || view.class, box }], viewer.boxes.length);
}

function moved([x1, y1, x2, y2], across, down) {
  const x = clamp(across, -x1, viewer.photo.width - x2), y = clamp(down, -y1, viewer.photo.height - y2);
  return [x1 + x, y1 + y, x2 + x, y2 + y];
}

// `sides` has those of n, e, s and w that move. A side may cross its opposite.
function resized(box, sides, across, down) {
  const [x1, y1, x2, y2] = box.map((value, i) => value + (sides.includes("wnes"[i]) ? [across, down][i % 2] : 0));
  const span = (a, b, size) => {
    const low = clamp(Math.min(a, b), 0, size - MIN_SIDE);
    return [low, clamp(Math.max(a, b), low + MIN_SIDE, size)];
  };
  const [[left, right], [top, bottom]] = [span(x1, x2, viewer.photo.width), span(y1, y2, viewer.photo.height)];
  return [left, top, right, bottom];
}

function accept() {
  if (!reviews.has(viewer.photo.number)) commit(viewer.boxes);
  goBy(1);
}

function deleteSelected() {
  if (viewer.selected >= 0) commit(viewer.boxes.filter((_, number) => number !== viewer.selected), -1);
}

function relabel(name) {
  if (name === undefined) return;
  byId("label").value = name;
  if (viewer.selected >= 0 && viewer.boxes[viewer.selected].name !== name) changeSelected({ name });
  else drawAnswering();
}

function addCentredBox() {
  const [x, y] = lens.centre, [across, down] = [viewer.photo.width, viewer.photo.height].map((side) => NEW_BOX * side / lens.zoom);
  addBox(resized(moved([x, y, x, y], -across / 2, -down / 2), "se", across, down));
}

function travel(direction) {
  const photo = retrace(direction);
  viewer.selected = -1;
  if (photo) openPhoto(photo.number);
}

function pressArrow([across, down], resizing) {
  const box = RUN.editable && viewer.boxes[viewer.selected]?.box, step = KEY_STEP / screenScale();
  if (viewer.aim) moveAim(across, down, resizing);
  else if (box) changeSelected({ box: resizing ? resized(box, "se", across * step, down * step) : moved(box, across * step, down * step) });
  else if (lens.zoom > 1) panBy(across * PAN_STEP, down * PAN_STEP);
  else if (across) goBy(across);
}

function actionOf({ key, shiftKey, ctrlKey, metaKey, altKey, target, repeat }) {
  const letter = key.length === 1 ? key.toLowerCase() : key, count = viewer.boxes.length;
  if (ctrlKey || metaKey || altKey) {
    return RUN.editable && !altKey && { z: () => travel(shiftKey ? "redo" : "undo"), y: () => travel("redo"), s: save }[letter];
  }
  if (key === "Escape") return viewer.aim ? togglePointing : viewer.selected >= 0 ? () => select(-1) : closePhoto;
  if (target.tagName === "SELECT") return undefined;
  if (key === "Enter" && viewer.aim && target === byId("stage")) return () => repeat || clickAt(viewer.aim);
  if (ARROWS[key]) return () => pressArrow(ARROWS[key], shiftKey);
  const looking = {
    PageUp: () => goBy(-1), PageDown: () => goBy(1), h: heated.size && toggleHeat, m: RUN.maskSide && toggleMasks,
    "+": zoomIn, "=": zoomIn, "-": () => zoomBy(1 / ZOOM_STEP), 0: () => zoomBy(0),
    b: () => count && select(shiftKey ? (Math.max(viewer.selected, 0) + count - 1) % count : (viewer.selected + 1) % count),
  };
  const editing = { a: accept, n: addCentredBox, Delete: deleteSelected, Backspace: deleteSelected, c: () => byId("label").focus() };
  for (const [own, id] of Object.entries(ANSWER_KEYS)) editing[own] = () => byId(id).click();
  if (/^[1-9]$/.test(key)) editing[key] = () => relabel(RUN.classes[key - 1]);
  return looking[letter] ?? (RUN.editable && !repeat && editing[letter]); // a held A would accept photos unseen
}

function connectEditing() {
  byId("accept").onclick = accept;
  byId("delete").onclick = deleteSelected;
  byId("reset").onclick = () => commit(undefined, -1);
  byId("undo").onclick = () => travel("undo");
  byId("redo").onclick = () => travel("redo");
  byId("draw").onclick = () => { Object.assign(viewer, { drawing: !viewer.drawing, selected: -1, aim: undefined }); drawViewer(); };
  byId("label").onchange = (event) => { relabel(event.target.value); byId("stage").focus(); };
  document.addEventListener("keydown", (event) => {
    const action = viewer.photo && !byId("saved").open && !touches.size && actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
