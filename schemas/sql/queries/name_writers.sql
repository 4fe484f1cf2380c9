-- An export of format 2 knows the change set of each resource in each snapshot, where there is just one.
UPDATE store.changes c SET change_set = s.id, changed_by = s.changed_by
FROM (
    SELECT target, snapshot_id, resource, any_value(id) AS id, any_value(changed_by) AS changed_by
    FROM (SELECT target, snapshot_id, id, changed_by, unnest(resources) AS resource FROM store.change_sets)
    GROUP BY ALL
    HAVING count(*) = 1
) s
WHERE c.side = 'actual' AND c.change_set IS NULL AND c.host IN (SELECT unnest($hosts::VARCHAR[]))
    AND c.target = s.target AND c.snapshot_id = s.snapshot_id AND c.resource = s.resource
