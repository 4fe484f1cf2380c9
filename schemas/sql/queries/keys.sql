-- Every key that the history of some targets mentions and that holds a word.
SELECT DISTINCT target, resource, suffix
FROM (
    SELECT target, resource, suffix FROM store.changes
    UNION ALL SELECT target, resource, suffix FROM store.fields
    UNION ALL SELECT target, resource, suffix FROM store.episodes
)
WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND contains(resource || suffix, $word)
