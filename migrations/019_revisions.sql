-- The lead can reword a posted finding and lower its priority. What was posted is kept, to be put back.
ALTER TABLE review_nodes ADD COLUMN revision jsonb;
UPDATE review_nodes SET revision = jsonb_build_object(
    'title', title, 'body', first_body, 'priority', priority, 'stood_in', '',
    -- What the partial fix was is not known, so the whole finding returns at the next push, for the lead to rule on.
    'basis', jsonb_build_object('was', 'open', 'merge_base', ''))
WHERE first_body <> '';
ALTER TABLE review_nodes DROP COLUMN first_body;
