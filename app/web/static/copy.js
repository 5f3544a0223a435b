for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", async () => {
    const [source, label] = [document.getElementById(button.dataset.copies), button.lastElementChild];
    getSelection().selectAllChildren(source);
    // A page served over plain HTTP has no clipboard.
    label.textContent = (await navigator.clipboard?.writeText(source.textContent).then(() => "Copied")) ?? "Selected";
    setTimeout(() => (label.textContent = "Copy"), 2000);
  });
}
