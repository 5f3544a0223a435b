function tick() {
  for (const clock of document.querySelectorAll("[data-since]")) {
    const all = Math.max(0, Math.round((Date.now() - Date.parse(clock.dataset.since)) / 1000));
    const [hours, minutes, seconds] = [Math.floor(all / 3600), Math.floor(all / 60) % 60, all % 60];
    clock.textContent = hours ? `${hours}h ${minutes}m` : minutes ? `${minutes}m ${seconds}s` : `${seconds}s`;
  }
}
tick();
setInterval(tick, 250);
document.addEventListener("htmx:after:swap", tick);

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
  const question = event.target.closest("[data-confirm]")?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

document.addEventListener("change", (event) => {
  if (event.target.matches("[data-submits]")) event.target.form.requestSubmit();
});

// A second press would start a second review, or ask the same question again.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

document.querySelector("form[data-sends-itself]")?.requestSubmit();
const tab = document.querySelector(".tabs [aria-current]");
tab?.parentNode.scrollTo(tab.offsetLeft - innerWidth / 3, 0);
document.querySelector("[aria-invalid]")?.focus();
