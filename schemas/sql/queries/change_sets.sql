-- The change sets that hold a text in their keys, reason, actor or target, newest first.
SELECT *, count(*) OVER () AS total
FROM change_sets
WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND epoch_us(started_at) >= $since
    AND (
        $search = ''
        OR id::VARCHAR = $search
        OR len(list_filter(
            list_concat(
                keys, [reason, target], changed_by.via,
                [changed_by.login, changed_by.user, changed_by.program, changed_by.unit, changed_by.manager]
            ),
            lambda text: regexp_matches(text, $search, 'i')
        )) > 0
    )
ORDER BY started_at DESC, id DESC, target
LIMIT $limit OFFSET $offset
