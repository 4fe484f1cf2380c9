workers: 8  # one for each core
log_level: info
