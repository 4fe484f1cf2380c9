"""Present a drift report as text, tables and plots."""
