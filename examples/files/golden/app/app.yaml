workers: 4  # one for each core
log_level: info
