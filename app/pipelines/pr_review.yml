nodes:
  - {id: opened, type: trigger, event: ExternalPrDetected, x: 0, y: 0}
  - {id: published, type: trigger, event: PullRequestPublished, x: 0, y: 110}
  - {id: updated, type: trigger, event: PullRequestUpdated, x: 0, y: 220}
  - {id: space, type: ensure_space, x: 250, y: 110}
  - {id: panel, type: panel, x: 480, y: 110}
  - {id: consolidate, type: consolidate, x: 710, y: 110}
  - {id: publish, type: publish, x: 940, y: 110}
edges:
  - {source: opened, target: space}
  - {source: published, target: space}
  - {source: updated, target: space}
  - {source: space, target: panel}
  - {source: panel, target: consolidate}
  - {source: consolidate, target: publish}
