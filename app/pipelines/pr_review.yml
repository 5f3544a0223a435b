nodes:
  - {id: opened, type: trigger, event: ExternalPrDetected, x: 0, y: 0}
  - {id: published, type: trigger, event: PullRequestPublished, x: 220, y: 0}
  - {id: updated, type: trigger, event: PullRequestUpdated, x: 440, y: 0}
  - {id: space, type: ensure_space, x: 220, y: 120}
  - {id: panel, type: panel, x: 220, y: 240}
  - {id: consolidate, type: consolidate, x: 220, y: 360}
  - {id: publish, type: publish, x: 220, y: 480}
edges:
  - {source: opened, target: space}
  - {source: published, target: space}
  - {source: updated, target: space}
  - {source: space, target: panel}
  - {source: panel, target: consolidate}
  - {source: consolidate, target: publish}
