"""A user's own crontab, whose jobs name no user."""

from driftline.collector.formats.crontab import Crontab

FORMAT = Crontab("user_crontab")
