-- Gives versions their diffs. The parameters are lists: places in the queue, diffs, and `by_field`.
UPDATE store.changes c SET diff = parsed.diff, by_field = parsed.by_field
FROM store.unparsed u
JOIN (SELECT unnest($1::BIGINT[]) AS position, unnest($2::VARCHAR[]) AS diff, unnest($3::BOOLEAN[]) AS by_field) parsed
    USING (position)
WHERE c.suffix = ':@content' AND c.snapshot_id = u.snapshot_id AND c.side = u.side AND c.resource = u.resource
