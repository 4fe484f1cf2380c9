-- Items whose actual value at the end of a period, or of a change set, is not the one at its start.
-- Changes of a key are merged only where each begins at the value that the last one left: a position in a list may
-- have been that of several elements. An export has no digests, so there a secret that was changed counts as different.
WITH chosen AS (
    SELECT unnest($of_targets::VARCHAR[]) AS target, unnest($resources::VARCHAR[]) AS resource, unnest($suffixes::VARCHAR[]) AS suffix
), steps AS (
    SELECT
        *,
        previous IS DISTINCT FROM lag(value) OVER (PARTITION BY target, resource, suffix ORDER BY snapshot_id)
            OR (previous IS NULL AND regexp_matches(suffix, '\[[0-9]+\]$')) AS is_first
    FROM store.all_changes
    WHERE side = 'actual' AND target IN (SELECT unnest($targets::VARCHAR[])) AND taken_at > $start AND taken_at <= $end
        AND ($change_set::BIGINT IS NULL OR change_set = $change_set::BIGINT)
        AND ($all_keys OR (target, resource) IN (SELECT (target, resource) FROM chosen))
), merged AS (
    SELECT
        target, resource, suffix, min(snapshot_id) AS first_id,
        arg_min_null(previous, snapshot_id) AS before,
        arg_max_null(value, snapshot_id) AS after,
        before IS DISTINCT FROM after OR (store.is_secret(after) AND ($is_fleet OR after = chr(0) || 'secret:')) AS differs,
        bool_and(coalesce(by_field, false)) AS by_field,
        list(diff ORDER BY snapshot_id) FILTER (diff IS NOT NULL) AS diffs,
        list(change_set ORDER BY snapshot_id) AS change_sets,
        list(changed_by ORDER BY snapshot_id) AS writers,
        list(reason ORDER BY snapshot_id) FILTER (reason IS NOT NULL) AS reasons
    FROM (
        SELECT *, count(*) FILTER (is_first) OVER (PARTITION BY target, resource, suffix ORDER BY snapshot_id) AS run
        FROM steps
    )
    LEFT JOIN store.reasons USING (target, change_set)
    GROUP BY target, resource, suffix, run
), same_texts AS (
    SELECT target, resource FROM merged WHERE suffix = ':@content' GROUP BY ALL HAVING NOT bool_or(differs)
)
SELECT
    target, resource, suffix, before, after, by_field, coalesce(diffs, []), change_sets, writers, coalesce(reasons, []),
    $all_keys OR (target, resource, suffix) IN (SELECT (target, resource, suffix) FROM chosen),
    $all_keys OR (target, resource, '') IN (SELECT (target, resource, suffix) FROM chosen)
FROM merged
WHERE differs AND (starts_with(suffix, ':@') OR (target, resource) NOT IN (SELECT (target, resource) FROM same_texts))
ORDER BY target, resource, suffix, first_id
