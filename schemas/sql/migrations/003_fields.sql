-- The fields of files, the writer of each change, and looks that found nothing new.

ALTER TABLE store.changes ADD COLUMN change_set BIGINT;
ALTER TABLE store.changes ADD COLUMN changed_by VARCHAR;
-- For a version of a file: its line diff, and whether the rows of its fields tell all that its program sees of that.
ALTER TABLE store.changes ADD COLUMN diff VARCHAR;
ALTER TABLE store.changes ADD COLUMN by_field BOOLEAN;

-- A row is a step in the value of an item, or a change as a finding would name it, or both. The two differ in lists:
-- an insertion is one change, but moves every element after it.
CREATE TABLE store.fields (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    side VARCHAR NOT NULL,
    resource VARCHAR NOT NULL,
    suffix VARCHAR NOT NULL,
    previous VARCHAR,
    value VARCHAR,
    in_state BOOLEAN NOT NULL,
    in_changes BOOLEAN NOT NULL,
    change_set BIGINT,
    changed_by VARCHAR
);

-- The versions of files whose fields have yet to be read from their kept texts. Those of the snapshots after
-- `queued_until` have yet to be put here, so a history of an earlier format gains its fields like any other.
CREATE TABLE store.unparsed (
    position BIGINT NOT NULL,
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    side VARCHAR NOT NULL,
    resource VARCHAR NOT NULL,
    previous VARCHAR,
    value VARCHAR,
    change_set BIGINT,
    changed_by VARCHAR,
    wants_diff BOOLEAN NOT NULL,
    declared VARCHAR[]          -- The suffixes of declared fields, whose changes are in store.changes already.
);
ALTER TABLE store.meta ADD COLUMN queued_until BIGINT DEFAULT 0;

-- Format 2 knew the change set of each resource in each snapshot, where there was just one.
UPDATE store.changes c SET change_set = s.id, changed_by = s.changed_by
FROM (
    SELECT target, snapshot_id, resource, any_value(id) AS id, any_value(changed_by) AS changed_by
    FROM (SELECT target, snapshot_id, id, changed_by, unnest(resources) AS resource FROM store.change_sets)
    GROUP BY ALL
    HAVING count(*) = 1
) s
WHERE c.side = 'actual' AND c.target = s.target AND c.snapshot_id = s.snapshot_id AND c.resource = s.resource;

-- Earlier formats stored every look of the daemon. Those that found nothing new are summed up in the next snapshot.
-- A look stays if it ends an unusual gap, or is the last that the saved counters hold.
CREATE TEMP TABLE kept AS
WITH eventful AS (
    SELECT snapshot_id FROM store.changes
    UNION SELECT snapshot_id FROM store.record_versions
    UNION SELECT snapshot_id FROM store.episodes
    UNION SELECT snapshot_id FROM store.blindness
    UNION SELECT snapshot_id FROM store.applied
    UNION SELECT snapshot_id FROM store.change_sets
    UNION
    SELECT max(s.snapshot_id) FROM store.snapshots s JOIN store.tallies t USING (target)
    WHERE s.snapshot_id <= t.snapshot_id GROUP BY target
), looks AS (
    SELECT
        target, snapshot_id, taken_at, changes = 0 AND trigger IN ('rescan', 'command', 'event') AS is_routine,
        hash(error, failed, blind_spots, notes, not_audited) AS outcome
    FROM store.snapshots
)
SELECT target, snapshot_id, taken_at - lag(taken_at) OVER w AS gap
FROM looks
WINDOW w AS (PARTITION BY target ORDER BY snapshot_id)
QUALIFY snapshot_id IN (FROM eventful) OR NOT coalesce(
    is_routine AND outcome = lag(outcome) OVER w AND lead(snapshot_id) OVER w IS NOT NULL AND gap <= least(
        86400000000,
        60000000 + 3 * greatest(lead(taken_at) OVER w - taken_at, lag(taken_at) OVER w - lag(taken_at, 2) OVER w)
    ),
    false
);

CREATE TEMP TABLE runs AS
WITH looks AS (
    SELECT
        target, snapshot_id, taken_at, complete_from, heard_at, source_time, failed, files_read,
        if(complete_from IS NULL, NULL, duration) AS duration,
        taken_at - lag(taken_at) OVER (PARTITION BY target ORDER BY snapshot_id) AS gap
    FROM store.snapshots
)
SELECT following.snapshot_id, {
    'looks': count(*),
    'until': max(taken_at),
    'complete_from': max(complete_from),
    'heard_at': max(heard_at),
    'source_time': max(source_time),
    'failed': bool_or(failed),
    'files_read': sum(files_read)::BIGINT,
    'longest_gap': max(l.gap),
    'durations': [
        count(*) FILTER (duration <= 0.01), count(*) FILTER (duration > 0.01 AND duration <= 0.05),
        count(*) FILTER (duration > 0.05 AND duration <= 0.1), count(*) FILTER (duration > 0.1 AND duration <= 0.5),
        count(*) FILTER (duration > 0.5 AND duration <= 1), count(*) FILTER (duration > 1 AND duration <= 5),
        count(*) FILTER (duration > 5 AND duration <= 15), count(*) FILTER (duration > 15 AND duration <= 60),
        count(*) FILTER (duration > 60 AND duration <= 300), count(*) FILTER (duration > 300)
    ],
    'seconds': coalesce(sum(duration), 0)
} AS quiet
FROM (FROM looks ANTI JOIN kept USING (snapshot_id)) l
ASOF JOIN kept following ON following.target = l.target AND following.snapshot_id > l.snapshot_id
GROUP BY following.snapshot_id;

ALTER TABLE store.snapshots RENAME TO all_looks;

-- `quiet` sums up the looks between the target's snapshot before and this one. It is NULL if there were none.
CREATE TABLE store.snapshots (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    changes INTEGER NOT NULL,
    taken_at BIGINT NOT NULL,
    trigger VARCHAR NOT NULL,
    complete_from BIGINT,
    duration DOUBLE NOT NULL,
    files_read INTEGER NOT NULL,
    missed_changes INTEGER NOT NULL,
    record_items INTEGER NOT NULL,
    actual_items INTEGER NOT NULL,
    union_items INTEGER NOT NULL,
    blind_spots INTEGER NOT NULL,
    error VARCHAR,
    failed BOOLEAN NOT NULL,
    source_time BIGINT,
    heard_at BIGINT,
    notes VARCHAR,
    not_audited VARCHAR,
    quiet STRUCT(
        looks BIGINT, until BIGINT, complete_from BIGINT, heard_at BIGINT, source_time BIGINT, failed BOOLEAN,
        files_read BIGINT, longest_gap BIGINT, durations BIGINT[], seconds DOUBLE
    )
);
INSERT INTO store.snapshots BY NAME
SELECT * FROM store.all_looks SEMI JOIN kept USING (snapshot_id) LEFT JOIN runs USING (snapshot_id) ORDER BY snapshot_id;

DROP TABLE store.all_looks;
DROP TABLE kept;
DROP TABLE runs;
