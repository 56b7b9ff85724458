// Keys for someone with many reviews: a number chooses, and Ctrl+Enter submits and opens the next.

// How long after one key the next still belongs to the same number, as in 10 or -1.
const numberPause = 900;
const numberOf = (label) => label.textContent.match(/^\s*(-?\d+(\.\d+)?)/)?.[1];

// Returns the choices of the question that has the focus, or else of the first, by key. A scale is chosen by its own numbers.
function choices(form) {
  const question = document.activeElement.closest("[role=radiogroup]") ?? form.querySelector("[role=radiogroup]");
  const labels = [...question?.querySelectorAll("label:not(.none)") ?? []];
  const scale = labels.every(numberOf) && new Set(labels.map(numberOf)).size === labels.length;
  return new Map(labels.map((label, i) => [scale ? numberOf(label) : String(i + 1), label]));
}

export function showKeys(form) {
  for (const label of form.querySelectorAll("[data-key]")) delete label.dataset.key;
  for (const [key, label] of choices(form)) {
    if (key !== numberOf(label)) label.dataset.key = key;
  }
}

export function startKeys(form) {
  document.getElementById("keys").hidden = false;
  showKeys(form);
  document.addEventListener("focusin", () => showKeys(form));
  let typed = "", typedAt = 0;
  document.addEventListener("keydown", (event) => {
    const modified = event.ctrlKey || event.metaKey;
    if (event.repeat || event.altKey || event.isComposing || form.ariaBusy === "true" || event.target.id === "reason") return;
    if (modified && event.key === "Enter") {
      event.preventDefault();
      form.requestSubmit(form.querySelector("[name=action][value=next]"));
    } else if (!modified && !event.target.matches("textarea, select, input:not([type=radio])")) {
      const offered = choices(form), longer = typed + event.key;
      typed = event.timeStamp - typedAt < numberPause && [...offered.keys()].some((key) => key.startsWith(longer)) ? longer : event.key;
      typedAt = event.timeStamp;
      const choice = offered.get(typed)?.control;
      choice?.focus();
      choice?.click();
    }
  });
}
