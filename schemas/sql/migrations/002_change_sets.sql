-- Who changed what. Each changed_by is an Actor as JSON.

ALTER TABLE store.episodes ADD COLUMN change_set BIGINT;
ALTER TABLE store.episodes ADD COLUMN changed_by VARCHAR;
ALTER TABLE store.audit ADD COLUMN change_set BIGINT;
ALTER TABLE store.audit ADD COLUMN changed_by VARCHAR;

-- One row for each snapshot that adds keys to a change set, or ends it. Its last row says whether it was expected.
CREATE TABLE store.change_sets (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    id BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    changed_by VARCHAR,
    reason VARCHAR,
    expected BOOLEAN NOT NULL,
    keys VARCHAR[] NOT NULL,
    resources VARCHAR[] NOT NULL
);
