SELECT
    count(*) FILTER (epoch_us(detected_at) >= $since) AS opened,
    count(*) FILTER (resolution = 'reverted') AS reverted,
    count(*) FILTER (resolution = 'adopted') AS adopted,
    count(*) FILTER (resolution = 'unmanaged') AS unmanaged,
    count(*) FILTER (closed_at IS NULL) AS open,
    count(*) FILTER (closed_at IS NULL AND NOT in_scope) AS open_out_of_scope
FROM store.drift_between($targets, $since, $cutoff)
