-- The change sets of a period that match a search, newest first. $search is a regular expression for any of its texts.
SELECT *, count(*) OVER () AS total
FROM change_sets
WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND epoch_us(started_at) <= $until
    AND (epoch_us(started_at) >= $since OR (target, id) IN (
        SELECT (target, id) FROM store.change_sets WHERE taken_at BETWEEN $since AND $until AND len(keys) > 0
    ))
    AND ($change_set::BIGINT IS NULL OR id = $change_set::BIGINT)
    AND store.names_actor($by, [changed_by.login, changed_by.user, changed_by.manager, changed_by.program])
    AND contains(lower(coalesce(reason, '')), lower($reason))
    AND (
        $search = ''
        OR id::VARCHAR = $search
        OR store.any_matches($search, list_concat(
            keys, [reason, target], changed_by.via,
            [changed_by.login, changed_by.user, changed_by.program, changed_by.unit, changed_by.manager]
        ))
    )
ORDER BY started_at DESC, id DESC, target
LIMIT $limit OFFSET $offset
