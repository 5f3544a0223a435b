-- What a finding said when it was posted, once the lead has restated it after a push that fixed only part of it.
ALTER TABLE review_nodes ADD COLUMN first_body text NOT NULL DEFAULT '';
