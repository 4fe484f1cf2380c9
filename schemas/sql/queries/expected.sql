-- The items that the period's change sets changed, and those of them that were expected.
SELECT
    coalesce(sum(len(keys)), 0)::BIGINT AS changed,
    coalesce(sum(len(keys)) FILTER (c.expected), 0)::BIGINT AS expected,
    (coalesce(sum(len(keys)) FILTER (c.expected), 0) / nullif(sum(len(keys)), 0))::DOUBLE AS share
FROM change_sets c
WHERE target IN (SELECT unnest($targets::VARCHAR[])) AND epoch_us(started_at) BETWEEN $since AND $cutoff
