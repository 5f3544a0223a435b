-- What GitHub last said of a workspace's installation.
CREATE TABLE installations (
    workspace_id bigint PRIMARY KEY DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    permissions jsonb NOT NULL,
    installed_at timestamptz
);
SELECT isolate('installations');

-- The calls that the poller may still spend on an installation's quiet repositories, for all replicas together.
CREATE TABLE sweeps (
    workspace_id bigint PRIMARY KEY DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    allowance double precision NOT NULL,
    swept_at timestamptz NOT NULL,
    listed_at timestamptz
);
SELECT isolate('sweeps');

-- What the poller last saw of a repository. The baseline is the first value of `seen`.
CREATE TABLE watches (
    workspace_id bigint NOT NULL DEFAULT current_workspace(),
    repository_id bigint NOT NULL,
    since timestamptz NOT NULL,
    pulse text NOT NULL DEFAULT '',
    seen jsonb,
    open_pulls integer NOT NULL DEFAULT 0,
    polled_at timestamptz NOT NULL DEFAULT 'epoch',
    stirred_at timestamptz NOT NULL DEFAULT 'epoch',
    PRIMARY KEY (workspace_id, repository_id),
    FOREIGN KEY (workspace_id, repository_id) REFERENCES repositories ON DELETE CASCADE
);
SELECT isolate('watches');

-- How far the App's list of webhook deliveries has been read, by GitHub's clock.
CREATE TABLE delivery_scans (
    app_id bigint PRIMARY KEY,
    read_to timestamptz NOT NULL
);

CREATE TABLE missed_deliveries (
    guid text PRIMARY KEY,
    attempt_id bigint NOT NULL,
    asked integer NOT NULL DEFAULT 0,
    due_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- A commit that a merge queue wants checked. `pulls` maps each number in it to the head that was queued.
CREATE TABLE merge_groups (
    workspace_id bigint NOT NULL DEFAULT current_workspace(),
    repository_id bigint NOT NULL,
    head_sha text NOT NULL,
    base_ref text NOT NULL,
    pulls jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, repository_id, head_sha),
    FOREIGN KEY (workspace_id, repository_id) REFERENCES repositories ON DELETE CASCADE
);
SELECT isolate('merge_groups');
