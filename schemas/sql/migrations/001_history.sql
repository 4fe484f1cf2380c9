-- The tables behind the views. Rows are appended; only pruning and the sealing of a late-found secret rewrite them.
-- Times are microseconds since the epoch. A key is its resource followed by its suffix, both as shown.

CREATE SCHEMA store;

CREATE TABLE store.meta (
    format INTEGER NOT NULL,
    views VARCHAR NOT NULL,      -- the checksum of views.sql as it was last run
    store_id VARCHAR NOT NULL    -- tells this history from another on the same host
);
INSERT INTO store.meta VALUES (0, '', left(replace(uuid()::VARCHAR, '-', ''), 12));

CREATE TABLE store.targets (target VARCHAR NOT NULL, layout VARCHAR NOT NULL);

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
    not_audited VARCHAR
);

CREATE TABLE store.changes (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    side VARCHAR NOT NULL,
    resource VARCHAR NOT NULL,
    suffix VARCHAR NOT NULL,
    previous VARCHAR,
    value VARCHAR
);

CREATE TABLE store.record_versions (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    number INTEGER NOT NULL,
    hash VARCHAR NOT NULL,
    items INTEGER NOT NULL
);

-- One row each time an episode opens, changes or closes. Each row holds all of it.
CREATE TABLE store.episodes (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    resource VARCHAR NOT NULL,
    suffix VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    severity VARCHAR NOT NULL,
    in_scope BOOLEAN,
    record VARCHAR,
    actual VARCHAR,
    sensitive BOOLEAN NOT NULL,
    immutable BOOLEAN NOT NULL DEFAULT false,
    note VARCHAR,
    diff VARCHAR,
    record_token VARCHAR NOT NULL,
    actual_token VARCHAR NOT NULL,
    id BIGINT NOT NULL,
    born_after BIGINT,
    born_at BIGINT NOT NULL,
    detected_at BIGINT NOT NULL,
    delay_basis VARCHAR,
    closed_at BIGINT,
    resolution VARCHAR,
    returned_from BIGINT,
    returns INTEGER NOT NULL,
    corrected BOOLEAN NOT NULL DEFAULT false,
    acknowledged_until BIGINT,
    acknowledged_by VARCHAR,
    acknowledged_for VARCHAR
);

-- One row when a blind spot begins, and one when it ends.
CREATE TABLE store.blindness (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    side VARCHAR NOT NULL,
    scope VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    since BIGINT NOT NULL,
    last_seen BIGINT,
    ended_at BIGINT
);

-- The token of the last applied value, for keys whose record has moved on. NULL once it is applied.
CREATE TABLE store.applied (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    taken_at BIGINT NOT NULL,
    resource VARCHAR NOT NULL,
    suffix VARCHAR NOT NULL,
    token VARCHAR
);

-- The counters up to a snapshot. Later rows are replayed on top.
CREATE TABLE store.tallies (
    target VARCHAR NOT NULL,
    snapshot_id BIGINT NOT NULL,
    last_episode_id BIGINT NOT NULL,
    tally VARCHAR NOT NULL
);

-- History before `horizon` has been pruned.
CREATE TABLE store.prunings (horizon BIGINT NOT NULL);

-- The audit trail is also the webhooks' outbox: each has a cursor into it.
CREATE TABLE store.audit (
    target VARCHAR NOT NULL,
    id BIGINT NOT NULL,
    happened_at BIGINT NOT NULL,
    event VARCHAR NOT NULL,
    actor VARCHAR,
    keys VARCHAR[] NOT NULL,
    detail VARCHAR,
    severity VARCHAR
);

CREATE TABLE store.cursors (webhook VARCHAR NOT NULL, delivered BIGINT NOT NULL);
