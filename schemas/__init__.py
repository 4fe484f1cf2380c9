"""Keys, data types, the config schema and the SQL schema: what every other part agrees on."""
