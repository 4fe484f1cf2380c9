-- Provider defaults need no action, so they do not make a resource bad.
SELECT
    target,
    if(resource = '', key, resource) AS resource,
    count(*) AS episodes,
    count(*) FILTER (closed_at IS NULL) AS open,
    sum(greatest(0, coalesce(epoch_us(closed_at), $until) - greatest(epoch_us(born_at), $since))) / 1e6 AS drift_seconds
FROM store.drift_between($targets, $since, $cutoff)
WHERE kind <> 'provider_default'
GROUP BY 1, 2
ORDER BY drift_seconds DESC, 1, 2
LIMIT 10
