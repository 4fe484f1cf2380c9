SELECT c.*, m.store_id FROM changes c CROSS JOIN store.meta m
