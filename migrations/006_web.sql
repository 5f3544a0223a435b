-- Only a hash of each token is kept. A one-time link is a session that nobody has opened yet.
CREATE TABLE web_sessions (
    digest bytea PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('link', 'operator', 'maintainer')),
    login text NOT NULL,
    user_id bigint NOT NULL,
    -- The user's GitHub token, sealed under a key that only their cookie yields.
    sealed text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- The run logs of days that are over, added up once.
CREATE TABLE daily_spend (
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    day date NOT NULL,
    repository_id bigint NOT NULL,
    calls integer NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cost double precision NOT NULL,
    unpriced_tokens bigint NOT NULL,
    PRIMARY KEY (workspace_id, day, repository_id)
);
SELECT isolate('daily_spend');

CREATE INDEX ON review_space_associations (workspace_id, updated_at);
CREATE INDEX ON rounds (workspace_id, created_at) INCLUDE (ended_at, space_id) WHERE status = 'concluded';
CREATE INDEX ON review_nodes (workspace_id, created_at) INCLUDE (space_id, agents, outcome) WHERE outcome IS NOT NULL;
