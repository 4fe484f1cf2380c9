-- Every key that a target's history mentions and that holds a word.
SELECT resource, suffix FROM store.changes WHERE target = $target AND contains(resource || suffix, $word)
UNION
SELECT resource, suffix FROM store.episodes WHERE target = $target AND contains(resource || suffix, $word)
