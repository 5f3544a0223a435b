CREATE FUNCTION current_workspace() RETURNS bigint LANGUAGE sql STABLE
RETURN nullif(current_setting('quorum.workspace', true), '')::bigint;

CREATE FUNCTION in_system_mode() RETURNS boolean LANGUAGE sql STABLE
RETURN coalesce(current_setting('quorum.system', true) = 'on', false);

-- Forced, because the application owns its tables and an owner is otherwise exempt.
CREATE FUNCTION isolate(tenant_table regclass, tenant_column name = 'workspace_id') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', tenant_table);
    EXECUTE format(
        'CREATE POLICY tenant ON %s USING (%I = (SELECT current_workspace()) OR (SELECT in_system_mode()))',
        tenant_table, tenant_column);
END $$;

-- The id is the installation's. Local reviews use workspace 0.
CREATE TABLE workspaces (
    id bigint PRIMARY KEY,
    account_id bigint NOT NULL DEFAULT 0,
    account text NOT NULL,
    account_type text NOT NULL DEFAULT 'User',
    suspended boolean NOT NULL DEFAULT false,
    removed_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now()
);
SELECT isolate('workspaces', 'id');

-- With no workspace a value is the operator's, and only system mode sees it.
CREATE TABLE settings (
    workspace_id bigint DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    repository_id bigint NOT NULL DEFAULT 0,
    key text NOT NULL,
    value jsonb,
    sealed text,
    version bigserial
);
CREATE UNIQUE INDEX settings_key ON settings ((coalesce(workspace_id, -1)), repository_id, key);
SELECT isolate('settings');

-- A word sealed under the master key, by which a wrong key is known before it is used.
CREATE TABLE master_key (witness text NOT NULL);

CREATE TABLE audit_log (
    id bigserial PRIMARY KEY,
    workspace_id bigint DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    repository_id bigint,
    actor text NOT NULL,
    action text NOT NULL,
    detail jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON audit_log (workspace_id, id);
CREATE INDEX ON audit_log (workspace_id, actor, created_at);
SELECT isolate('audit_log');

-- Writes in one lane are delivered in order.
CREATE TABLE outbox (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    repository_id bigint NOT NULL,
    lane text NOT NULL,
    kind text NOT NULL,
    payload jsonb NOT NULL,
    marker uuid NOT NULL DEFAULT gen_random_uuid(),
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'sent', 'failed')),
    attempts integer NOT NULL DEFAULT 0,
    leased_until timestamptz NOT NULL DEFAULT now(),
    error text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON outbox (lane, id);
CREATE INDEX ON outbox (workspace_id, id) WHERE status <> 'sent';
SELECT isolate('outbox');

-- What must happen only once across replicas: a webhook delivery, a schedule's fire time, a command.
CREATE TABLE receipts (
    kind text NOT NULL,
    key text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (kind, key)
);
CREATE INDEX ON receipts (created_at);
