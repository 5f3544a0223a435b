// Forms carry no files, so a chosen file's text goes into the field that the picker names.
document.addEventListener("change", async ({ target }) => {
  const file = target.dataset.fills && target.files[0];
  if (!file) return;
  if (file.size > 100_000) return alert(target.dataset.tooLarge);
  document.getElementById(target.dataset.fills).value = await file.text();
});
