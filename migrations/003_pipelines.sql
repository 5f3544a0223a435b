CREATE TABLE pipeline_templates (
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    name text NOT NULL,
    enabled boolean NOT NULL,
    version integer NOT NULL DEFAULT 1,
    graph jsonb NOT NULL,
    -- A schedule does not make up for fire times before this.
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- How often, and when last, a trigger fired while the template was disabled.
    missed integer NOT NULL DEFAULT 0,
    missed_event text,
    missed_at timestamptz,
    PRIMARY KEY (workspace_id, name)
);
SELECT isolate('pipeline_templates');

CREATE TABLE pipeline_runs (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    template text NOT NULL,
    version integer NOT NULL,
    graph jsonb NOT NULL,
    event text NOT NULL,
    payload jsonb NOT NULL,
    -- What the run works on, which means nothing to the runner: for a review, its round.
    subject bigint NOT NULL,
    attempt integer NOT NULL DEFAULT 1,
    status text NOT NULL DEFAULT 'running' CHECK (status IN ('running', 'done', 'failed', 'cancelled')),
    created_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz
);
CREATE INDEX ON pipeline_runs (subject);
CREATE INDEX ON pipeline_runs (workspace_id, id);
SELECT isolate('pipeline_runs');

CREATE TABLE pipeline_steps (
    run_id bigint NOT NULL REFERENCES pipeline_runs ON DELETE CASCADE,
    node text NOT NULL,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    status text NOT NULL CHECK (status IN ('running', 'waiting', 'done', 'skipped', 'failed', 'cancelled')),
    -- Set by a wake-up that came while the step was running, so that it looks again before it waits.
    woken boolean NOT NULL DEFAULT false,
    output jsonb,
    error text,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    PRIMARY KEY (run_id, node)
);
SELECT isolate('pipeline_steps');
