function showAddress() {
  readAddress();
  chooseListed();
  drawGallery();
  showViewer();
}

// The address holds the view, so links to sections scroll without changing it.
for (const link of document.querySelectorAll("header a[href^='#']")) {
  link.onclick = (event) => { event.preventDefault(); byId(link.hash.slice(1)).scrollIntoView(); };
}

if (received.has("photos")) {
  loadWork();
  [connectGallery, connectViewer, connectEditing, connectAnswering, connectPointer, connectSaving, connectCheck].forEach((connect) => connect());
  showAddress();
  addEventListener("popstate", showAddress);
  addEventListener("storage", ({ key }) => { // another tab's work
    if (key !== null && !Object.keys(LEDGERS).some((ledger) => key.startsWith(`${STORE}${ledger}/`))) return;
    loadWork();
    if (viewer.photo) drawViewer();
    else showAddress();
  });
} else {
  byId("boxes").hidden = true;
  complain(missingFile("data/photos.js"));
}
