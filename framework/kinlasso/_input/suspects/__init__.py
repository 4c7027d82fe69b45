"""The rules for what a table holds but does not mean. See "Suspect data" in docs/tables.md."""
