-- The last snapshot of a batch that must end before the history does.
-- With the record's side and the fields, a change of an item makes about four rows.
SELECT least(
    (SELECT min(snapshot_id) - 1 FROM store.waiting_versions WHERE snapshot_id > $after),
    (
        SELECT min(snapshot_id)
        FROM (SELECT snapshot_id, sum(1 + 4 * changes) OVER (ORDER BY snapshot_id) AS so_far FROM store.snapshots WHERE snapshot_id > $after)
        WHERE so_far >= $size
    )
)
