ALTER TABLE uploads ADD COLUMN only_diff boolean NOT NULL DEFAULT false;
