"""Move a baseline with what a deploy or a trusted program has changed, and with nothing else."""
