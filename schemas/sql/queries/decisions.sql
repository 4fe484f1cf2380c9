-- The decisions of a period that match a search, newest first.
SELECT
    target, make_timestamptz(happened_at) AS time, event AS decision, actor AS "by", detail AS reason, keys, change_set
FROM store.decisions
WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND happened_at BETWEEN $since AND $until
    AND store.names_actor($by, [actor])
    AND contains(lower(coalesce(detail, '')), lower($reason))
    AND ($search = '' OR store.any_matches($search, list_concat(keys, [detail, target, actor, event])))
ORDER BY happened_at DESC, id DESC, target
LIMIT $limit
