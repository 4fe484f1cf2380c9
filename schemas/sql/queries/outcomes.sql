-- What became of some change sets: of the findings that they made or, if they made none, of those that they ended.
WITH chosen AS (
    SELECT unnest($targets::VARCHAR[]) AS target, unnest($ids::BIGINT[]) AS change_set
), drift AS (
    FROM store.episodes WHERE kind <> 'pending' AND target IN (SELECT target FROM chosen)
), own AS (
    SELECT
        target, made.change_set,
        CASE
            WHEN latest.change_set IS DISTINCT FROM made.change_set THEN 'superseded'
            WHEN latest.closed_at IS NULL THEN 'open'
            -- A wider finding has taken its place, as when its file was removed or stopped parsing.
            WHEN latest.resolution = 'unmanaged' AND (target, latest.snapshot_id, latest.resource) IN (
                SELECT (target, snapshot_id, resource) FROM drift WHERE closed_at IS NULL
            ) THEN 'superseded'
            ELSE latest.resolution
        END AS outcome
    FROM (SELECT DISTINCT target, id, change_set FROM drift SEMI JOIN chosen USING (target, change_set)) made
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
