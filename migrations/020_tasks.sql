-- One scheduler with one kind of task, validity that is decided at the verdict, and plainer names.

ALTER TABLE rounds RENAME ground TO rules;
ALTER TABLE rounds RENAME inventory TO prepared;
ALTER TABLE rounds RENAME duties TO assignments;
ALTER TABLE rounds RENAME gaps TO missing;
ALTER TABLE review_nodes RENAME stood_in TO last_confirmed_diff;
ALTER TABLE review_nodes RENAME judged TO last_ruled_diff;
ALTER TABLE space_messages RENAME node TO finding;
ALTER TABLE lessons RENAME node TO finding;
ALTER TABLE pipeline_runs RENAME subject TO round_id;
ALTER TABLE agent_run_logs RENAME account TO charged_to;
ALTER SEQUENCE accounts RENAME TO charged_ids;
ALTER TABLE parts RENAME TO contexts;
ALTER TABLE contexts RENAME dossier TO text;

CREATE FUNCTION pg_temp.renamed(object jsonb, old text, new text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT CASE WHEN object ? old THEN object - old || jsonb_build_object(new, object -> old) ELSE object END $$;
UPDATE review_nodes SET revision = pg_temp.renamed(revision, 'stood_in', 'last_confirmed_diff') WHERE revision IS NOT NULL;
UPDATE questions SET asked = pg_temp.renamed(asked, 'node', 'finding');
UPDATE questions
SET prepared = (SELECT json_object_agg(replace(key, 'ground', 'rules'), value) FROM json_each(prepared))
WHERE prepared IS NOT NULL;
UPDATE pipeline_runs SET payload = pg_temp.renamed(payload, 'duties', 'assignments') WHERE template = '(dispatch)';
UPDATE outbox SET payload = pg_temp.renamed(payload, 'node', 'finding') WHERE kind IN ('NoteThread', 'Restate');
UPDATE outbox
SET payload = jsonb_set(payload, '{findings}', (
    SELECT jsonb_agg(pg_temp.renamed(placed, 'node', 'finding')) FROM jsonb_array_elements(payload -> 'findings') placed))
WHERE kind = 'PostReview';

-- Tasks. A seat becomes a review or verify task with the id of its agent run.

CREATE TABLE tasks (
    id bigserial PRIMARY KEY,
    workspace_id bigint NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    round_id bigint NOT NULL REFERENCES rounds ON DELETE CASCADE,
    kind text NOT NULL CHECK (kind IN ('prepare', 'review', 'verify', 'script', 'comment')),
    step text NOT NULL,
    state text NOT NULL CHECK (state IN ('waiting', 'running', 'done', 'failed', 'split')),
    output jsonb NOT NULL,
    error text NOT NULL,
    detail text NOT NULL,
    assignment jsonb NOT NULL,
    context text NOT NULL,
    prompt text,  -- what its agent is told after the context; null until it has begun
    hunks text[] NOT NULL,
    findings integer[] NOT NULL,
    second_opinion boolean NOT NULL,
    concurrency integer NOT NULL,
    holds_back boolean NOT NULL,
    run_id bigint REFERENCES agent_run_logs ON DELETE CASCADE
);
CREATE INDEX ON tasks (round_id);
CREATE INDEX ON tasks (run_id);
SELECT isolate('tasks');

INSERT INTO tasks
SELECT run_id, seats.workspace_id, seats.round_id, CASE kind WHEN 'reviewer' THEN 'review' ELSE 'verify' END, step,
       CASE WHEN state = 'seated' THEN 'running' WHEN state <> 'done' THEN state
            WHEN stop_reason = 'submitted' AND (kind <> 'reviewer' OR output ->> 'summary' ~ '\S') THEN 'done'
            ELSE 'failed' END,
       CASE WHEN state = 'done' THEN coalesce(output, '{}') ELSE '{}' END,
       CASE WHEN state IN ('waiting', 'seated') THEN '' WHEN detail <> '' THEN detail
            WHEN kind = 'reviewer' AND (output ? 'unread' OR output ->> 'summary' !~ '\S')
            THEN 'The reviewer said that it did not read all that it was given.' ELSE '' END,
       '', duty, digest, nullif(assignment, ''), hunks, docket, kind = 'second', concurrency, state = 'seated' AND NOT cached, run_id
FROM seats JOIN contexts ON contexts.id = part_id JOIN agent_run_logs log ON log.id = run_id;
DO $$ BEGIN PERFORM setval('tasks_id_seq', (SELECT coalesce(max(id), 0) + 1 FROM tasks), false); END $$;
INSERT INTO tasks (workspace_id, round_id, kind, step, state, output, error, detail, assignment, context, hunks, findings,
                   second_opinion, concurrency, holds_back)
SELECT workspace_id, id, 'prepare', '', 'waiting', '{}', '', '', '{"agent": ""}', '', '{}', '{}', false, 1, false
FROM rounds WHERE status = 'queued';
DROP TABLE seats;
ALTER TABLE contexts DROP cached;

-- A step has a row only once it has a result.
DELETE FROM pipeline_steps WHERE ended_at IS NULL;
ALTER TABLE pipeline_steps DROP woken, DROP started_at, ALTER ended_at SET NOT NULL,
    DROP CONSTRAINT pipeline_steps_status_check, ADD CHECK (status IN ('done', 'skipped', 'failed', 'cancelled'));

-- Running tasks keep their jobs, and each open round is reconciled once.
DELETE FROM pgqueuer WHERE split_part(entrypoint, '@', 1) IN ('RunStep', 'RunEnded');
UPDATE pgqueuer
SET entrypoint = replace(entrypoint, 'TakeSeat', 'RunTask'),
    payload = convert_to(replace(convert_from(payload, 'UTF8'), 'run_id', 'task_id'), 'UTF8')
WHERE split_part(entrypoint, '@', 1) = 'TakeSeat';
INSERT INTO pgqueuer (priority, status, entrypoint, payload)
SELECT 0, 'queued', 'JudgeAgain',
       convert_to(format('{"workspace_id":%s,"space_id":%s}', workspace_id, space_id), 'UTF8')
FROM rounds WHERE ended_at IS NULL AND workspace_id <> 0;

-- Validity. These digests are those of `Rules.digests` and `Rules.prompt_digests`.

CREATE FUNCTION pg_temp.text_digest(name text, content text) RETURNS text LANGUAGE sql AS $$
    SELECT left(encode(sha256(convert_to(name || E'\n' || content, 'UTF8')), 'hex'), 16) $$;
UPDATE rounds
SET rules = (SELECT json_object_agg(key, value) FROM (
    SELECT key, value FROM json_each(rules)
    UNION ALL
    SELECT 'file_known', to_json(json_array_length(rules -> 'file_faults') = 0)
    UNION ALL
    SELECT 'guideline_digests', coalesce(json_object_agg(key, pg_temp.text_digest('file ' || key, value)), '{}')
    FROM json_each_text(rules -> 'guidelines')) entries)
WHERE rules IS NOT NULL;
CREATE FUNCTION pg_temp.prompt_digests(rules json, agent text) RETURNS text[] LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT pg_temp.text_digest(key, value) FROM json_each_text(rules -> 'values')
        WHERE key IN ('instructions', 'language')
        UNION ALL SELECT pg_temp.text_digest('path ' || key, value)
        FROM json_each_text(rules -> 'values' -> 'path_instructions')
        UNION ALL SELECT value FROM json_each_text(rules -> 'guideline_digests')
        UNION ALL SELECT pg_temp.text_digest('agent ' || agent, array_to_string(
            ARRAY[agent, known ->> 'title', known ->> 'persona']
            || ARRAY(SELECT json_array_elements_text(known -> 'skills')), E'\n'))
        FROM json_array_elements(rules -> 'agents') known WHERE known ->> 'name' = agent) $$;

-- A reading takes the rules of the round in which it was made. One that was borrowed from a merge is dropped.
ALTER TABLE hunks ADD readings jsonb NOT NULL DEFAULT '{}';
WITH read AS MATERIALIZED (
    SELECT space_id, tasks.id, hunks AS keys, assignment ->> 'agent' AS agent, assignment ->> 'brief' IS NULL AS usual,
           pg_temp.prompt_digests(rules, assignment ->> 'agent') AS digests
    FROM tasks JOIN rounds ON rounds.id = round_id
    WHERE kind = 'review' AND state = 'done' AND space_id IN (SELECT space_id FROM hunks)),
latest AS (
    SELECT DISTINCT ON (space_id, hunks.key, reader) space_id, hunks.key, reader, digests
    FROM (SELECT *, unnest(keys) AS key FROM read) each JOIN hunks USING (space_id, key), unnest(read_by) reader
    WHERE split_part(reader, '#', 1) = agent AND usual = (reader = agent) ORDER BY space_id, hunks.key, reader, id DESC)
UPDATE hunks SET readings = found.readings
FROM (SELECT space_id, key, jsonb_object_agg(reader, digests) AS readings FROM latest GROUP BY 1, 2) found
WHERE (hunks.space_id, hunks.key) = (found.space_id, found.key);
ALTER TABLE hunks DROP read_by, DROP rules;

ALTER TABLE review_nodes ADD ruled_under text[] NOT NULL DEFAULT '{}', ADD now_in_base boolean NOT NULL DEFAULT false;
UPDATE review_nodes finding
SET ruled_under = pg_temp.prompt_digests(rules, 'lead'), ruling = ruling || jsonb_build_object('base', base_ref)
FROM rounds WHERE ruling ->> 'authority' = 'lead' AND rounds.id = coalesce((ruling ->> 'round_id')::bigint, (
    SELECT max(id) FROM rounds WHERE space_id = finding.space_id AND head_sha = ruling ->> 'sha' AND rules IS NOT NULL));

CREATE TABLE branch_rules (
    workspace_id bigint NOT NULL DEFAULT current_workspace(),
    repository_id bigint NOT NULL,
    branch text NOT NULL,
    tip text NOT NULL,
    files_digest text NOT NULL,
    file_values json,  -- not jsonb, which would lose the order of the levels by path
    ticket bigint NOT NULL,
    PRIMARY KEY (workspace_id, repository_id, branch),
    FOREIGN KEY (workspace_id, repository_id) REFERENCES repositories ON DELETE CASCADE
);
SELECT isolate('branch_rules');
-- Each branch starts with the last valid file that a round read there.
INSERT INTO branch_rules
SELECT DISTINCT ON (rounds.workspace_id, repository_id, rounds.base_ref)
       rounds.workspace_id, repository_id, rounds.base_ref, rules ->> 'tip', '',
       CASE WHEN json_array_length(rules -> 'file_faults') = 0 THEN (
           SELECT coalesce(json_object_agg(key, value), '{}') FROM json_each(rules -> 'values')
           WHERE rules -> 'origins' ->> key = '.github/quorum.yml') END, 0
FROM rounds JOIN review_space_associations USING (space_id) WHERE rules IS NOT NULL AND number > 0 AND rounds.workspace_id <> 0
ORDER BY rounds.workspace_id, repository_id, rounds.base_ref, json_array_length(rules -> 'file_faults') > 0, rounds.id DESC;
