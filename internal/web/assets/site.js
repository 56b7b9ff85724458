// Every page works without its scripts. This one adds local times and the countdown, and stops double clicks.
import { restoreCopy } from "./copy.js";
import { startForm } from "./form.js";

for (const time of document.querySelectorAll("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], {
    year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short",
  });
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

// The second click of a double click may land on another button, which has moved or is on the next page.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
}, true);

// A page that the browser kept in memory shows an old state, and its forms have been used.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

// A reload must not make a second token.
if (document.getElementById("secret")) history.replaceState(null, "", location.pathname);

const form = document.getElementById("review");
if (!restoreCopy() && form) startForm(form);
