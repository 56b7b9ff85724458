// Every page works without this file. It adds local times, the countdown and autosave.

// A reload must not post an older form over a newer draft, or make a second token.
if (document.querySelector("#review, #secret")) history.replaceState(null, "", location.pathname);

for (const time of document.querySelectorAll("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

// The engine gives the seconds left, so a wrong clock on this device does not matter.
const opened = Date.now();
function tick() {
  for (const clock of document.querySelectorAll("[data-seconds]")) {
    const left = Math.ceil(clock.dataset.seconds - (Date.now() - opened) / 1000);
    const hours = Math.floor(left / 3600), minutes = Math.floor(left / 60) % 60;
    clock.textContent = left <= 0 ? "Hold ended" : hours ? `${hours} h ${minutes ? minutes + " min " : ""}left` : `${minutes} min ${left % 60} s left`;
    clock.classList.toggle("urgent", left < 300);
    if (left <= 0) document.getElementById("lapsed")?.removeAttribute("hidden");
  }
}
tick();
setInterval(tick, 1000);

const form = document.getElementById("review");
if (form) autosave(form);

function autosave(form) {
  const address = form.getAttribute("action"); // form.action is the buttons of that name
  const status = document.getElementById("saved");
  const contents = (button) => new URLSearchParams(new FormData(form, button)).toString();
  let saved = contents(), timer, leaving = false, resuming = false;
  // Requests go one at a time, so that an older draft never lands on a newer one.
  let queue = Promise.resolve();

  function show(text, failed = false) {
    status.textContent = text;
    status.classList.toggle("failed", failed);
  }

  function post(to, body) {
    return fetch(to, {
      method: "POST", body, keepalive: body.length < 60000, signal: AbortSignal.timeout(15000),
      headers: { "Content-Type": "application/x-www-form-urlencoded", Accept: "text/plain" },
    });
  }

  async function save() {
    const body = contents();
    if (leaving) return;
    if (body === saved) return show("Draft saved");
    const response = await post(address + "/draft", body).catch(() => null);
    if (response?.ok) {
      saved = body;
      if (contents() === saved) show("Draft saved");
    } else {
      show("Not saved. " + (await response?.text() ?? "The engine cannot be reached.") + " Keep this page open.", true);
      saveIn(5000);
    }
  }

  function saveIn(delay) {
    timer ??= setTimeout(() => { timer = null; queue = queue.then(save).catch(() => saveIn(5000)); }, delay);
  }

  // Adds or removes an item in place, so that the materials keep their position.
  async function edit(button) {
    const fields = document.getElementById("fields");
    fields.inert = true;
    try {
      const response = await post(address, contents(button));
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const fresh = response.ok && page.getElementById("fields");
      fields.inert = false;
      if (!fresh) return submit(button);
      fields.replaceWith(fresh);
      fresh.querySelector("[autofocus]")?.focus();
      saved = contents();
      show("Draft saved");
    } catch {
      fields.inert = false;
      show("The list was not changed: the engine cannot be reached. Keep this page open.", true);
    }
  }

  function submit(button) {
    leaving = resuming = true;
    setTimeout(() => form.requestSubmit(button));
    setTimeout(() => { leaving = false; }, 5000); // the navigation may be stopped
  }

  form.addEventListener("input", () => {
    if (!status.classList.contains("failed")) show("Saving…");
    saveIn(800);
  });
  form.addEventListener("submit", (event) => {
    if (resuming) return void (resuming = false);
    event.preventDefault();
    const button = event.submitter;
    queue = queue.then(() => {
      if (leaving || !button.isConnected) return;
      return button.name === "action" ? submit(button) : edit(button);
    });
  });
  document.addEventListener("visibilitychange", () => {
    if (document.hidden && contents() !== saved) queue = queue.then(save);
  });
  addEventListener("beforeunload", (event) => {
    if (!leaving && contents() !== saved) event.preventDefault();
  });
}
