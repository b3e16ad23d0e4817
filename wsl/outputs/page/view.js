// What is being looked at. It lives in the address, so reloading and bookmarks keep it.
const DEFAULT_VIEW = {
  list: "class",
  class: RUN.classes[photos.reduce((low, p) => p.rows.reduce((a, row) => Math.min(a, row[0]), low), Infinity)] ?? RUN.classes[0],
  order: "least",
  search: "",
  score: RUN.threshold,
  heat: 0,
  masks: 1,
  page: 1,
  photo: -1,
};
const view = { ...DEFAULT_VIEW };
const chosenLabel = () => RUN.classes.indexOf(view.class);

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const allowed = { list: ["class", "all", "fix", "doubts", "reviewed", "answered"], class: RUN.classes, order: ["least", "most"] };
  for (const [key, usual] of Object.entries(DEFAULT_VIEW)) {
    const value = typeof usual === "number" ? parseFloat(given.get(key)) : given.get(key);
    const valid = typeof usual === "number" ? Number.isFinite(value) : allowed[key]?.includes(value) ?? value !== null;
    view[key] = valid ? value : usual;
  }
  if (!photos[view.photo]) view.photo = -1;
}

// With `step`, the browser's Back button returns to the view before.
function writeAddress(step = false) {
  const changed = Object.entries(view).filter(([key, value]) => value !== DEFAULT_VIEW[key]);
  history[step ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(changed)}`);
}
