-- Changes when rows that were exported are sealed, re-dated or pruned.
SELECT concat_ws(
    '-',
    (SELECT coalesce(sum(hash(c)), 0) FROM store.changes c WHERE snapshot_id <= $snapshot),
    (SELECT coalesce(sum(hash(f)), 0) FROM store.fields f WHERE snapshot_id <= $snapshot),
    (SELECT coalesce(sum(hash(e)), 0) FROM store.episodes e WHERE snapshot_id <= $snapshot),
    (SELECT coalesce(sum(hash(s)), 0) FROM store.change_sets s WHERE snapshot_id <= $snapshot),
    (SELECT coalesce(sum(hash(a)), 0) FROM store.audit a WHERE id <= $event)
)
