-- By id, so that a link follows a repository that is renamed, and never passes to one that takes its name.
ALTER TABLE repositories ADD COLUMN linked bigint[] NOT NULL DEFAULT '{}';
