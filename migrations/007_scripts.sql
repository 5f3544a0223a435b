-- The operator's. Every workspace may use them, and only system mode changes them.
CREATE TABLE scripts (
    name text PRIMARY KEY,
    description text NOT NULL,
    command text NOT NULL,
    folders text[] NOT NULL,
    seconds integer NOT NULL,
    megabytes integer NOT NULL,
    version integer NOT NULL DEFAULT 1
);
ALTER TABLE scripts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY readers ON scripts FOR SELECT USING (current_workspace() IS NOT NULL);
CREATE POLICY operator ON scripts USING (in_system_mode());
