// Keys for someone with many reviews: a digit chooses, and Ctrl+Enter submits and opens the next.

// Returns the choices of the question that has the focus, or else of the first, by key. A scale is chosen by its own numbers.
function choices(form) {
  const question = document.activeElement.closest("[role=radiogroup]") ?? form.querySelector("[role=radiogroup]");
  const labels = [...question?.querySelectorAll("label:not(.none)") ?? []];
  const scale = labels.every((label) => /^\d+$/.test(label.textContent));
  return new Map(labels.map((label, i) => [scale ? label.textContent : String(i + 1), label]));
}

export function showKeys(form) {
  for (const label of form.querySelectorAll("[data-key]")) delete label.dataset.key;
  for (const [key, label] of choices(form)) {
    if (key.length === 1 && key !== label.textContent) label.dataset.key = key;
  }
}

export function startKeys(form) {
  document.getElementById("keys").hidden = false;
  showKeys(form);
  document.addEventListener("focusin", () => showKeys(form));
  document.addEventListener("keydown", (event) => {
    const modified = event.ctrlKey || event.metaKey;
    if (event.repeat || event.altKey || event.isComposing) return;
    if (modified && event.key === "Enter") {
      event.preventDefault();
      form.requestSubmit(form.querySelector("[name=action][value=next]"));
    } else if (!modified && !event.target.matches("textarea, select, input:not([type=radio])")) {
      const choice = choices(form).get(event.key)?.control;
      choice?.focus();
      choice?.click();
    }
  });
}
