-- What a program said, apart from the sentence that tells why its step failed. Version 0.1.0 joined the two.
ALTER TABLE pipeline_steps ADD COLUMN detail text NOT NULL DEFAULT '';
UPDATE pipeline_steps SET error = split_part(error, E'\n\n', 1), detail = substr(error, strpos(error, E'\n\n') + 2)
WHERE strpos(error, E'\n\n') > 0;
