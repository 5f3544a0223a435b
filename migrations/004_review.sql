-- A transferred repository is a new row in its new workspace, which sees nothing of the old one's.
CREATE TABLE repositories (
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    id bigint NOT NULL,
    owner text NOT NULL,
    name text NOT NULL,
    private boolean NOT NULL,
    archived boolean NOT NULL DEFAULT false,
    removed_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, id)
);
SELECT isolate('repositories');

CREATE TABLE agents (
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    name text NOT NULL,
    position bigserial,
    title text NOT NULL,
    persona text NOT NULL,
    skills text[] NOT NULL,
    model text,
    version integer NOT NULL DEFAULT 1,
    PRIMARY KEY (workspace_id, name)
);
SELECT isolate('agents');

-- Its row is the lock under which everything in the space changes.
CREATE TABLE review_spaces (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    paused_by text,
    -- The head and base that pipelines were last told of: null before the first time, empty after a close.
    announced text,
    created_at timestamptz NOT NULL DEFAULT now()
);
SELECT isolate('review_spaces');

CREATE SEQUENCE tickets;

CREATE TABLE review_space_associations (
    space_id bigint PRIMARY KEY REFERENCES review_spaces ON DELETE CASCADE,
    workspace_id bigint NOT NULL DEFAULT current_workspace(),
    repository_id bigint NOT NULL,
    number integer NOT NULL,
    pr_id bigint NOT NULL,
    title text NOT NULL,
    body text NOT NULL,
    author text NOT NULL,
    outside boolean NOT NULL,
    published boolean NOT NULL,
    state text NOT NULL CHECK (state IN ('open', 'closed', 'merged')),
    draft boolean NOT NULL,
    labels text[] NOT NULL,
    head_ref text NOT NULL,
    head_sha text NOT NULL,
    base_ref text NOT NULL,
    base_sha text NOT NULL,
    updated_at timestamptz NOT NULL,
    -- By GitHub's clock, a time by which this head had arrived.
    head_seen_at timestamptz NOT NULL,
    -- Drawn before the pull request was read, so that a slower, older reading cannot replace a newer one.
    ticket bigint NOT NULL,
    UNIQUE (workspace_id, repository_id, number),
    FOREIGN KEY (workspace_id, repository_id) REFERENCES repositories ON DELETE CASCADE
);
CREATE INDEX ON review_space_associations (head_sha);
CREATE INDEX ON review_space_associations (workspace_id, author) WHERE outside;
SELECT isolate('review_space_associations');

-- Rounds and questions are both accounts that agents' runs are charged to.
CREATE SEQUENCE accounts;

CREATE TABLE rounds (
    id bigint PRIMARY KEY DEFAULT nextval('accounts'),
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    space_id bigint NOT NULL REFERENCES review_spaces ON DELETE CASCADE,
    ordinal integer NOT NULL,  -- from 1 in each space: what people are shown
    head_sha text NOT NULL,
    base_ref text NOT NULL,
    request jsonb NOT NULL,
    status text NOT NULL DEFAULT 'queued'
        CHECK (status IN ('queued', 'running', 'concluded', 'cancelled', 'skipped')),
    ground json,  -- not jsonb, which would lose the order of the levels by path
    ledger jsonb,
    duties jsonb NOT NULL DEFAULT '[]',
    note text NOT NULL DEFAULT '',
    gaps jsonb NOT NULL DEFAULT '[]',
    verdict text CHECK (verdict IN ('block', 'incomplete', 'hold', 'ship')),
    conclusion text,
    override jsonb,
    check_id bigint,
    cause jsonb NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT now(),
    started_at timestamptz,
    ended_at timestamptz
);
CREATE INDEX ON rounds (space_id, id);
CREATE INDEX ON rounds (head_sha);
CREATE UNIQUE INDEX one_open_round ON rounds (space_id) WHERE ended_at IS NULL;
SELECT isolate('rounds');

-- The dossier is kept as it was first sent, since a resumed run and the lead must send the same bytes.
CREATE TABLE parts (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    round_id bigint NOT NULL REFERENCES rounds ON DELETE CASCADE,
    digest text NOT NULL,
    dossier text NOT NULL,
    cached boolean NOT NULL DEFAULT false,
    UNIQUE (round_id, digest)
);
SELECT isolate('parts');

CREATE TABLE seats (
    run_id bigint PRIMARY KEY REFERENCES agent_run_logs ON DELETE CASCADE,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    round_id bigint NOT NULL REFERENCES rounds ON DELETE CASCADE,
    part_id bigint NOT NULL REFERENCES parts ON DELETE CASCADE,
    step text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('reviewer', 'lead', 'second')),
    duty jsonb NOT NULL,
    assignment text NOT NULL,
    hunks text[] NOT NULL,
    docket integer[] NOT NULL,
    concurrency integer NOT NULL,
    state text NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'seated', 'done', 'split'))
);
CREATE INDEX ON seats (round_id);
CREATE INDEX ON seats (part_id);
SELECT isolate('seats');

-- The hunks of the last head, kept so that a later round can show what the change has lost.
CREATE TABLE hunks (
    space_id bigint NOT NULL REFERENCES review_spaces ON DELETE CASCADE,
    key text NOT NULL,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    path text NOT NULL,
    text text NOT NULL,
    read_by text[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (space_id, key)
);
SELECT isolate('hunks');

CREATE TABLE review_nodes (
    space_id bigint NOT NULL REFERENCES review_spaces ON DELETE CASCADE,
    number integer NOT NULL,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    round_id bigint NOT NULL REFERENCES rounds ON DELETE CASCADE,
    title text NOT NULL,
    body text NOT NULL,
    priority text NOT NULL CHECK (priority IN ('p0', 'p1', 'p2', 'p3')),
    confidence double precision NOT NULL,
    kind text NOT NULL,
    side text NOT NULL CHECK (side IN ('head', 'base')),
    place jsonb NOT NULL,
    quote text NOT NULL,
    suggestion text,
    evidence jsonb NOT NULL,
    agents text[] NOT NULL,
    run_id bigint,
    turn integer,
    status text NOT NULL CHECK (status IN ('proposed', 'open', 'dismissed', 'duplicate', 'fixed')),
    ruling jsonb,
    judged text NOT NULL,
    posted_in bigint,
    threaded boolean NOT NULL,
    outcome text CHECK (outcome IN ('fixed', 'dismissed', 'ignored')),
    reactions jsonb NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (space_id, number)
);
CREATE INDEX ON review_nodes (round_id);
SELECT isolate('review_nodes');

-- With no author a message is the system's. With a node it stands for that finding, or is about it if it has text.
CREATE TABLE space_messages (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    space_id bigint NOT NULL REFERENCES review_spaces ON DELETE CASCADE,
    author text,
    node integer,
    text text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON space_messages (space_id, id);
SELECT isolate('space_messages');

CREATE TABLE questions (
    id bigint PRIMARY KEY DEFAULT nextval('accounts'),
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    space_id bigint NOT NULL REFERENCES review_spaces ON DELETE CASCADE,
    run_id bigint REFERENCES agent_run_logs ON DELETE CASCADE,
    asked jsonb NOT NULL,
    prepared json,
    answered boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON questions (space_id);
CREATE INDEX ON questions (run_id);
SELECT isolate('questions');

CREATE TABLE lessons (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace(),
    repository_id bigint NOT NULL,
    text text NOT NULL,
    paths text[] NOT NULL,
    author text NOT NULL,
    pr_number integer,
    node integer,
    about text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (workspace_id, repository_id) REFERENCES repositories ON DELETE CASCADE
);
CREATE INDEX ON lessons (workspace_id, repository_id);
SELECT isolate('lessons');
