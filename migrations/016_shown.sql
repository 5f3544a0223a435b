-- By path, the lines at head that a dossier shows, which the tools then need not repeat.
ALTER TABLE parts ADD COLUMN shown jsonb NOT NULL DEFAULT '{}';
