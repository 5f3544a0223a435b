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

CREATE INDEX ON review_space_associations (workspace_id, updated_at);
CREATE INDEX ON rounds (workspace_id, created_at);
CREATE INDEX ON review_nodes (workspace_id, created_at) WHERE outcome IS NOT NULL;
