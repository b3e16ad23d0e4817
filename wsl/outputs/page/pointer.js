// The mouse, a pen and fingers on the open photo.
const MIN_DRAG = { mouse: 4, pen: 6, touch: 10 }; // pixels on the screen; less is a tap
const WHEEL_DOUBLING = 300; // pixels of scrolling that double the zoom
const touches = new Map();
let gesture;

// The smallest first, so that a box within another can be chosen.
function boxesAt([x, y]) {
  const slack = MIN_DRAG.mouse / screenScale(), area = (number) => {
    const [x1, y1, x2, y2] = viewer.boxes[number].box;
    return x > x1 - slack && x < x2 + slack && y > y1 - slack && y < y2 + slack ? (x2 - x1) * (y2 - y1) : Infinity;
  };
  return [...viewer.boxes.keys()].filter((number) => area(number) < Infinity).sort((a, b) => area(a) - area(b));
}

// The middle of the chosen box, which moves it even where a small box's handles cover it.
function isInCore(point) {
  const { box } = viewer.boxes[viewer.selected];
  return point.every((value, i) => Math.abs(value - (box[i] + box[i + 2]) / 2) < (box[i + 2] - box[i]) / 4);
}

// On the whole photo a drag moves the box under it, or draws one. Zoomed in, it pans instead.
function startGesture(event) {
  const point = pointInPhoto(event), under = RUN.editable ? boxesAt(point) : [], sides = event.target.dataset.sides;
  const start = { point, under, first: event, dragged: false };
  const draw = { ...start, number: -1, shape: (x, y) => resized([...point, ...point], "se", x, y) };
  const change = (number, reshape) => ({ ...start, number, shape: (x, y) => reshape(viewer.boxes[number].box, x, y) });
  if (!RUN.editable || event.button || viewer.aim) return start;
  if (viewer.drawing || event.shiftKey) return draw;
  if (sides && !isInCore(point)) return { ...change(viewer.selected, (box, x, y) => resized(box, sides, x, y)), under: [viewer.selected] };
  if (under.includes(viewer.selected)) return change(viewer.selected, moved);
  if (lens.zoom > 1) return start;
  return under.length ? change(under[0], moved) : draw;
}

function drag(event, last) {
  const distance = Math.hypot(event.clientX - gesture.first.clientX, event.clientY - gesture.first.clientY);
  gesture.dragged ||= distance >= (MIN_DRAG[event.pointerType] ?? MIN_DRAG.mouse);
  if (!gesture.dragged) return;
  if (!gesture.shape) return panBy(last.clientX - event.clientX, last.clientY - event.clientY);
  const [x, y] = pointInPhoto(event);
  gesture.box = gesture.shape(x - gesture.point[0], y - gesture.point[1]);
  if (!gesture.element) {
    select(gesture.number);
    gesture.element = viewer.picture.querySelector(".selected") ?? drawBox(viewer.picture, viewer.photo, { name: byId("label").value, box: gesture.box });
  }
  placeBox(gesture.element, viewer.photo, gesture.box);
}

function pinch(event, last) {
  const other = [...touches.values()].find((touch) => touch.pointerId !== event.pointerId);
  const gap = (touch) => Math.hypot(touch.clientX - other.clientX, touch.clientY - other.clientY) || 1;
  const middle = { clientX: (event.clientX + other.clientX) / 2, clientY: (event.clientY + other.clientY) / 2 };
  panBy((last.clientX - event.clientX) / 2, (last.clientY - event.clientY) / 2);
  zoomBy(gap(event) / gap(last), pointInPhoto(middle));
}

function finishGesture({ dragged, box, number, under, point, first }) {
  if (!dragged && viewer.aim) return first.button || clickAt(point);
  if (!dragged) return select(under[(under.indexOf(viewer.selected) + 1) % under.length] ?? -1); // the next beneath
  if (!box) return;
  if (number >= 0) changeSelected({ box });
  else if (Math.min(box[2] - box[0], box[3] - box[1]) > MIN_SIDE) addBox(box);
  else drawBoxes();
}

function connectPointer() {
  const stage = byId("stage");
  stage.onpointerdown = (event) => {
    stage.setPointerCapture(event.pointerId);
    touches.set(event.pointerId, event);
    if (gesture?.element) drawBoxes();
    gesture = touches.size === 1 ? startGesture(event) : undefined;
  };
  stage.onpointermove = (event) => {
    const last = touches.get(event.pointerId);
    if (!last || !viewer.photo) return;
    touches.set(event.pointerId, event);
    if (touches.size === 2) pinch(event, last);
    else if (gesture) drag(event, last);
  };
  stage.onpointerup = stage.onpointercancel = (event) => {
    if (!touches.delete(event.pointerId) || !viewer.photo) return;
    if (gesture && event.type === "pointerup") finishGesture(gesture);
    else drawBoxes();
    gesture = undefined;
  };
  stage.oncontextmenu = (event) => event.preventDefault();
  stage.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoomBy(2 ** (-event.deltaY / WHEEL_DOUBLING), pointInPhoto(event));
  }, { passive: false });
}
