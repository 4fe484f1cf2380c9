"""Open what earlier releases stored. Each module makes one kind of stored data look like today's, as it is loaded.

The history's database is upgraded by the SQL in `schemas/sql/migrations`.
"""
