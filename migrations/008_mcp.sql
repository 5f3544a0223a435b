-- Only a hash of each token is kept. Revoking one deletes its row.
CREATE TABLE mcp_tokens (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    digest bytea NOT NULL UNIQUE,
    name text NOT NULL,
    read_only boolean NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz
);
CREATE UNIQUE INDEX ON mcp_tokens (workspace_id, lower(name));
SELECT isolate('mcp_tokens');

-- What GitHub answered to a write that opens a pull request, for whoever is waiting on any replica.
CREATE TABLE publications (
    write_id bigint PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    number integer,
    refusal text,
    CHECK (num_nonnulls(number, refusal) = 1)
);
SELECT isolate('publications');
