// Sends a review's form in the background: as it is typed, and for every button. The page is left only
// once the engine has the text, so no failure loses it, and the form and the materials keep their place.
import { dropCopy, keepCopy } from "./copy.js";
import { showKeys, startKeys } from "./keys.js";

const saveDelay = 800, retryDelay = 5000, timeout = 35000;
const byID = (id) => document.getElementById(id);

export function startForm(form) {
  const address = form.getAttribute("action"); // form.action is the buttons of that name
  const revision = form.elements.revision;
  // unsaved: the engine lacks what the form holds. pressed: a button's request is waiting or under way.
  let unsaved = byID("saved").textContent === "Not saved", pressed = false, timer;
  // owed is what a failed button was to do: "submitted" or "declined".
  let owed;
  // Requests go one at a time.
  let queue = Promise.resolve();

  function contents(button) {
    const values = new URLSearchParams(new FormData(form, button));
    if (!button) values.delete("once");
    return values.toString();
  }

  function advance() {
    revision.value = revision.value.replace(/\d+$/, (number) => Number(number) + 1);
  }

  function changed() {
    advance();
    unsaved = true;
    keepCopy(contents());
  }

  function showState(saved) {
    unsaved = !saved;
    if (saved) dropCopy();
    byID("saved").textContent = saved ? "Draft saved" : "Not saved";
  }

  function saveIn(delay) {
    timer ??= setTimeout(() => {
      timer = null;
      queue = queue.then(() => unsaved && !pressed && send());
    }, delay);
  }

  // Returns the engine's reply: where to go, or the parts of the page to replace. It has neither if there was none.
  async function post(body) {
    try {
      const response = await fetch(address, {
        method: "POST", body, keepalive: body.length < 60000, signal: AbortSignal.timeout(timeout),
        headers: { "Content-Type": "application/x-www-form-urlencoded", "X-Requested-With": "fetch" },
      });
      const parts = new DOMParser().parseFromString(await response.text(), "text/html");
      const { status, headers } = response;
      return { status, to: status === 204 && headers.get("Location"), parts: parts.getElementById("notices") && parts };
    } catch {
      return {};
    }
  }

  function notify(text) {
    if (byID("notices").textContent === text) return;
    byID("notices").replaceChildren(Object.assign(document.createElement("p"), { className: "banner bad", role: "alert", textContent: text }));
  }

  // Replaces parts of the form. The first field in sight stays where it is on the screen.
  function replace(parts) {
    const scroller = [form.querySelector(".scroll"), document.scrollingElement].find((box) => box.scrollTop > 0);
    const top = Math.max(0, form.getBoundingClientRect().top);
    const anchor = [...form.querySelectorAll("#fields [id]")].find((field) => field.getBoundingClientRect().top > top);
    const before = anchor?.getBoundingClientRect().top;
    let focus;
    for (const id of ["fields", "marks", "notices"]) {
      const fresh = parts.getElementById(id);
      if (!fresh || fresh.isEqualNode(byID(id))) continue;
      byID(id).replaceWith(fresh);
      focus ??= fresh.querySelector("[autofocus]");
    }
    if (scroller && anchor && byID(anchor.id)) scroller.scrollTop += byID(anchor.id).getBoundingClientRect().top - before;
    showKeys(form);
    return focus;
  }

  // Posts the form, and reports whether the page is being left.
  async function send(button, focused) {
    const sent = revision.value;
    const { status, to, parts } = await post(contents(button));
    if (to && revision.value === sent) {
      unsaved = false;
      dropCopy();
      location.assign(to);
      return true;
    }
    if (button) freeze(false);
    if (to) return saveIn(0);
    const saved = parts && "saved" in parts.getElementById("notices").dataset;
    if (button) owed = !saved && { next: "submitted", submit: "submitted", decline: "declined" }[button.value];
    if (parts) {
      (replace(parts) ?? (parts.getElementById("marks") && byID("problems") || focused))?.focus();
    } else {
      notify("The engine cannot be reached. " + (owed ? `The review may not be ${owed}: press the button again in a while. ` : "") +
        "Keep this page open: it holds what you wrote, and keeps trying to save it.");
    }
    if (saved && owed && !byID("notices").hasChildNodes()) notify(`Your draft is saved, but the review is not ${owed}. Press the button again.`);
    if (saved) return revision.value === sent ? showState(true) : saveIn(saveDelay);
    changed(); // the fields may be new, and another save will clear the notice
    showState(false);
    if (!parts || status >= 500 || status === 401 || status === 429) saveIn(retryDelay);
  }

  // The reply to a button may replace the fields or leave the page, so nothing may change once it is pressed.
  function freeze(frozen) {
    byID("fields").inert = byID("reason").readOnly = frozen;
  }

  form.addEventListener("input", () => {
    changed();
    if (!byID("notices").hasChildNodes()) byID("saved").textContent = "Saving…";
    saveIn(saveDelay);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // A date that is half typed has no value, so it would be left out in silence.
    const partial = [...form.elements].find((control) => control.validity?.badInput);
    if (partial) return partial.reportValidity();
    if (pressed) return;
    pressed = true;
    form.ariaBusy = true;
    const button = event.submitter, freezes = button.name !== "overwrite" && button.value !== "save";
    const focused = freezes ? document.activeElement : null;
    freeze(freezes);
    queue = queue.then(async () => {
      advance();
      pressed = button.isConnected && await send(button, focused) === true;
      form.ariaBusy = pressed;
      freeze(pressed);
    });
  });
  form.addEventListener("click", (event) => {
    if (event.target.id === "discard") showState(true);
  });
  document.addEventListener("visibilitychange", () => {
    if (document.hidden && unsaved) post(contents());
  });
  addEventListener("beforeunload", (event) => {
    if (unsaved) event.preventDefault();
  });
  if (unsaved) keepCopy(contents());
  startKeys(form);
}
