-- The first exported snapshot that this history does not have, or has as another. One that was pruned proves nothing.
SELECT min(theirs.snapshot_id)
FROM exported theirs
LEFT JOIN store.snapshots ours USING (snapshot_id)
WHERE CASE
    WHEN ours.target IS NULL THEN theirs.snapshot_id > (SELECT max(snapshot_id) FROM store.snapshots)
    WHEN ours.target <> theirs.target THEN true
    -- A snapshot that was re-dated is known by how long it took.
    WHEN ours.target IN (SELECT target FROM store.audit WHERE event = 'clock.corrected') THEN ours.duration <> theirs.duration
    ELSE ours.taken_at <> theirs.taken_at
END
