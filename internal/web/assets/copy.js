// The tab keeps a copy of a review's form until the engine has saved it, so that a reload loses nothing.

const key = "unsaved " + location.pathname;

// A browser may refuse storage, or have too little. The form then still asks before the page is left.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export function dropCopy() {
  withStorage((storage) => storage.removeItem(key));
}

export function keepCopy(body) {
  dropCopy(); // an older copy must not outlive one that does not fit
  withStorage((storage) => storage.setItem(key, body));
}

// The engine could not take the copy. It is shown, if the page does not do that, until it is discarded.
function offerToDiscard(copy) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const place = document.querySelector("main [role=alert]") ?? document.querySelector("main h1");
  const discard = make("button", { textContent: "Discard what I typed", className: "danger" }), row = make("p");
  discard.addEventListener("click", () => {
    dropCopy();
    location.replace(location.pathname + location.search);
  });
  row.append(discard);
  place.after(row);
  if (document.querySelector("main dd.verbatim")) return;
  const texts = [...new URLSearchParams(copy)].filter(([name, value]) => name.startsWith("/") && value).map(([, value]) => value);
  row.before(make("textarea", { value: texts.join("\n\n"), readOnly: true, ariaLabel: "What you typed", className: "rescued" }));
}

// Posts the copy, if the page has one that it does not show, and reports whether it did.
export function restoreCopy() {
  document.querySelector(".account")?.addEventListener("submit", () => withStorage((storage) => storage.clear()));
  const address = new URL(location);
  if (address.searchParams.get("done") === "restored") dropCopy();
  const copy = withStorage((storage) => storage.getItem(key)), answered = address.searchParams.has("restoring");
  if (/^\/reviews\/rpr_/.test(address.pathname)) { // a reload must neither post an older form nor repeat a notice
    for (const name of ["done", "after", "restoring"]) address.searchParams.delete(name);
    history.replaceState(null, "", address);
  }
  if (copy && answered && !document.getElementById("review")) offerToDiscard(copy);
  if (!copy || answered) return false;

  address.searchParams.set("restoring", "");
  const form = Object.assign(document.createElement("form"), { method: "post", action: address });
  for (const [name, value] of [...new URLSearchParams(copy), ["action", "restore"]]) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  document.body.append(form);
  document.body.inert = true;
  form.submit();
  return true;
}
