CREATE TABLE agent_run_logs (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    workspace_id      bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    parent_id         bigint REFERENCES agent_run_logs ON DELETE CASCADE,
    parent_call       integer,  -- which of the parent's delegations this is, so that a replay finds it again
    account           bigint NOT NULL,
    agent             text NOT NULL,
    status            text NOT NULL DEFAULT 'queued'
                      CHECK (status IN ('queued', 'running', 'submitted', 'failed', 'stopped')),
    stop_reason       text,
    detail            text NOT NULL DEFAULT '',
    output            jsonb,
    model             text,
    calls             integer NOT NULL DEFAULT 0,
    input_tokens      bigint NOT NULL DEFAULT 0,
    output_tokens     bigint NOT NULL DEFAULT 0,
    cache_read_tokens bigint NOT NULL DEFAULT 0,
    cost              double precision,
    unpriced_tokens   bigint NOT NULL DEFAULT 0,
    created_at        timestamptz NOT NULL DEFAULT now(),
    started_at        timestamptz,
    ended_at          timestamptz
);
CREATE UNIQUE INDEX ON agent_run_logs (parent_id, parent_call) WHERE parent_id IS NOT NULL;
CREATE INDEX ON agent_run_logs (account);
CREATE INDEX ON agent_run_logs (workspace_id, created_at);
CREATE INDEX ON agent_run_logs (workspace_id) WHERE ended_at IS NULL;
SELECT isolate('agent_run_logs');

-- Append-only. The primary key is also the fence between two workers that hold one run.
CREATE TABLE transcript_entries (
    run_id       bigint NOT NULL REFERENCES agent_run_logs ON DELETE CASCADE,
    turn         integer NOT NULL,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    entry        jsonb NOT NULL,
    -- A reply as the provider must get it back. Text, since jsonb reorders keys and refuses an escaped NUL.
    native       text,
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, turn)
);
SELECT isolate('transcript_entries');
