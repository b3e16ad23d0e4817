// The list of photos, a page at a time, so that its length costs nothing.
const PAGE = 48;
const EMPTY_LISTS = {
  class: "This class has no boxes.",
  all: "There are no photos.",
  fix: "This run does not say which photos to fix first.",
  answered: "Nothing is answered yet. Take a spot check, or open a photo and call a box right or wrong.",
  doubts: "No tag looks wrong or missing.",
  reviewed: "Nothing is reviewed yet. Open a photo, and accept or correct it.",
};
const folded = (text) => text.normalize("NFC").toLowerCase();
const isClassList = () => view.list === "class" && !view.search;
let listed = [];

function chooseListed() {
  if (view.search) {
    const wanted = folded(view.search.trim());
    listed = photos.filter((photo) => (photo.folded ??= folded(photo.name)).includes(wanted));
  } else if (view.list === "class") {
    const label = chosenLabel(), sign = view.order === "least" ? 1 : -1;
    const scored = photos.map((photo) => [bestScore(photo, label), photo]).filter(([score]) => score !== undefined);
    listed = scored.sort((a, b) => sign * (a[0] - b[0])).map(([, photo]) => photo);
  } else if (view.list === "all") {
    listed = photos;
  } else {
    const numbers = { fix: data.toFix, doubts: doubtsOf.keys(), reviewed: reviews.keys(), answered: answers.keys() };
    listed = [...numbers[view.list]].map((number) => photos[number]);
  }
}

// The class whose heat map or clip stands for the photo.
function leadingLabel(photo) {
  const doubted = view.list === "doubts" ? doubtsOf.get(photo.number)?.[0].label : undefined;
  const own = [...photo.tags, ...photo.rows.map((row) => row[0])];
  return [doubted, isClassList() ? chosenLabel() : undefined].find((label) => own.includes(label)) ?? own[0];
}

function drawCard(photo) {
  const label = leadingLabel(photo), reviewed = reviews.get(photo.number);
  const card = add(byId("gallery"), "figure", { className: reviewed ? "card reviewed" : answers.has(photo.number) ? "card answered" : "card" });
  const frame = add(card, "button", { className: "frame", ariaLabel: `Open ${photo.name}`, onclick: () => openPhoto(photo.number) });
  const picture = drawFitted(frame, photo, label);
  if (view.heat) drawHeat(picture, photo, label);
  const isShown = ({ name }) => !isClassList() || name === view.class;
  for (const box of photo.picture ? standingBoxes(photo, view.score).filter(isShown) : []) drawBox(picture, photo, box, !isClassList());
  drawMarks(picture, photo, isShown);
  const caption = add(card, "figcaption"), text = add(caption, "div");
  const score = isClassList() ? `${bestScore(photo, chosenLabel()).toFixed(2)} · ` : "";
  add(text, "div", { textContent: score + photo.name });
  if (isClassList()) return drawNearest(caption, photo, label);
  if (view.list === "doubts" && doubtsOf.has(photo.number)) return drawDoubts(text, photo, drawGallery);
  const answered = view.list === "answered" && answersOf(photo).map(describeAnswer).join(", ");
  add(text, "div", { className: "quiet", textContent: answered || describeTags(photo) });
}

function describeTags(photo) {
  return photo.tags.length ? `Tags: ${photo.tags.map((label) => RUN.classes[label]).join(", ")}` : "No tags";
}

function drawThreshold() {
  const label = chosenLabel(), count = { all: 0, kept: 0, own: 0 };
  for (const photo of photos) {
    count.all += photo.rows.length;
    for (const row of photo.rows) {
      if (row[5] >= view.score) count.kept += 1;
      if (row[5] >= view.score && row[0] === label) count.own += 1;
    }
  }
  byId("score").value = view.score;
  byId("min-score").value = view.score.toFixed(2);
  const own = isClassList() ? `, ${count.own.toLocaleString("en")} of them “${view.class}”` : "";
  byId("kept").textContent = `Keeps ${count.kept.toLocaleString("en")} of ${counted(count.all, "box", "boxes")}${own}.`;
  if (RUN.exportCommand) byId("export-command").textContent = `${RUN.exportCommand} threshold=${view.score}`;
}

function drawControls() {
  for (const tab of byId("lists").children) tab.ariaPressed = String(!view.search && tab.value === view.list);
  byId("reviewed-count").textContent = reviews.size;
  byId("answered-count").textContent = answers.size;
  byId("doubt-count").textContent = doubtsOf.size;
  byId("class").selectedIndex = chosenLabel();
  byId("order").value = view.order;
  byId("heat").checked = Boolean(view.heat);
  if (byId("search").value !== view.search) byId("search").value = view.search;
  for (const control of document.querySelectorAll(".of-class")) control.hidden = !isClassList();
  drawLegend(byId("legend"), isClassList() ? chosenLabel() : null);
  drawThreshold();
  drawSaveButtons();
}

function drawGallery() {
  const pages = Math.max(1, Math.ceil(listed.length / PAGE)), gallery = byId("gallery");
  view.page = clamp(Math.round(view.page), 1, pages);
  const first = (view.page - 1) * PAGE, shown = listed.slice(first, first + PAGE);
  drawControls();
  gallery.replaceChildren();
  shown.forEach(drawCard);
  const empty = view.search ? "No file has that in its name." : EMPTY_LISTS[view.list];
  const range = `${first + 1} to ${first + shown.length} of ${counted(listed.length, RUN.editable ? "photo" : "clip")}`;
  byId("count").textContent = shown.length ? range : empty;
  Object.assign(byId("page"), { value: view.page, max: pages });
  byId("pages").hidden = pages === 1;
  byId("previous-page").disabled = view.page === 1;
  byId("next-page").disabled = view.page === pages;
}

// Another list, or another page of it, starts at its top.
function showList(change) {
  Object.assign(view, { page: 1 }, change);
  chooseListed();
  drawGallery();
  writeAddress();
  if (byId("boxes").getBoundingClientRect().top < 0) byId("boxes").scrollIntoView();
}

function toggleHeat() {
  view.heat = Number(!view.heat);
  writeAddress();
  if (viewer.photo) drawViewer();
  else drawGallery();
}

function connectGallery() {
  for (const tab of byId("lists").children) tab.onclick = () => showList({ list: tab.value, search: "" });
  const jump = (change) => { showList({ search: "", ...change }); byId("boxes").scrollIntoView(); };
  for (const link of document.querySelectorAll("#verdicts td button")) link.onclick = () => jump({ list: "class", class: link.value });
  for (const way of document.querySelectorAll(".to-fix")) way.hidden = !data.toFix.length;
  byId("fix-count").textContent = data.toFix.length;
  byId("start-fixing").onclick = () => {
    jump({ list: "fix" });
    openPhoto(data.toFix.find((number) => !reviews.has(number)) ?? data.toFix[0]);
  };
  byId("class").onchange = (event) => showList({ class: RUN.classes[event.target.selectedIndex] });
  byId("order").onchange = (event) => showList({ order: event.target.value });
  byId("search").oninput = (event) => showList({ search: event.target.value });
  byId("page").onchange = (event) => showList({ page: Number(event.target.value) || 1 });
  byId("previous-page").onclick = () => showList({ page: view.page - 1 });
  byId("next-page").onclick = () => showList({ page: view.page + 1 });
  byId("heat").onchange = toggleHeat;
  byId("score").oninput = (event) => { view.score = Number(event.target.value); drawGallery(); };
  byId("score").onchange = () => writeAddress(); // browsers limit how often the address may change
}
