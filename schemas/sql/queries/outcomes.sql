-- What became of some change sets: of the findings that they made or, if they made none, of those that they ended.
WITH chosen AS (
    SELECT unnest($targets::VARCHAR[]) AS target, unnest($ids::BIGINT[]) AS change_set
), drift AS (
    FROM store.episodes WHERE kind <> 'pending' AND target IN (SELECT target FROM chosen)
), edits AS (
    -- A finding that may hold the edits of several change sets is in none. Here it counts for the latest.
    SELECT target, d.id, d.snapshot_id, coalesce(d.change_set, c.change_set) AS change_set
    FROM drift d
    ASOF LEFT JOIN (
        FROM store.all_changes SEMI JOIN (FROM drift WHERE change_set IS NULL) USING (target, resource) WHERE side = 'actual'
    ) c USING (target, resource, suffix, snapshot_id)
    WHERE closed_at IS NULL
), own AS (
    SELECT
        target, made.change_set,
        CASE
            WHEN last_edit.change_set IS DISTINCT FROM made.change_set THEN 'superseded'
            WHEN latest.closed_at IS NULL THEN 'open'
            -- A wider finding has taken its place, as when its file was removed or stopped parsing.
            WHEN latest.resolution = 'unmanaged' AND (target, latest.snapshot_id, latest.resource) IN (
                SELECT (target, snapshot_id, resource) FROM drift WHERE closed_at IS NULL
            ) THEN 'superseded'
            ELSE latest.resolution
        END AS outcome
    FROM (SELECT DISTINCT target, id, change_set FROM edits SEMI JOIN chosen USING (target, change_set)) made
    JOIN (SELECT target, id, arg_max_null(change_set, snapshot_id) AS change_set FROM edits GROUP BY ALL) last_edit USING (target, id)
    JOIN (FROM drift QUALIFY snapshot_id = max(snapshot_id) OVER (PARTITION BY target, id)) latest USING (target, id)
), reverts AS (
    SELECT target, change_set, 'revert' AS outcome
    FROM (SELECT target, snapshot_id, id AS change_set, unnest(resources) AS resource FROM store.change_sets)
    SEMI JOIN chosen USING (target, change_set)
    SEMI JOIN (FROM drift WHERE resolution = 'reverted') ended USING (target, snapshot_id, resource)
)
SELECT target, change_set, arg_min(outcome, list_position(['open', 'superseded', 'adopted', 'reverted', 'unmanaged', 'revert'], outcome))
FROM (FROM own UNION ALL FROM reverts)
GROUP BY ALL
