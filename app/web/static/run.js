// Shows on the graph what the list of steps says, whenever the server sends it again.
const diagram = new Diagram({ interactive: false });
const stepOf = (id) => document.getElementById(`step-${id}`);

function show() {
  diagram.draw((tile, node) => {
    const step = stepOf(node.id);
    tile.dataset.status = step.dataset.status;
    tile.querySelector(".note").replaceChildren(step.querySelector(".mark svg").cloneNode(true), step.querySelector("[data-said]").textContent);
  });
  for (const wire of diagram.cells.getLinks()) {
    const { source, when } = wire.get("edge");
    const { status, answer } = stepOf(source).dataset;
    wire.findView(diagram.paper).el.classList.toggle("untaken", status !== "done" || (when !== null && answer !== String(when)));
  }
}

diagram.paper.on("element:pointerclick", (view) => stepOf(view.model.id).scrollIntoView({ block: "nearest" }));
document.addEventListener("htmx:after:swap", show);
show();
