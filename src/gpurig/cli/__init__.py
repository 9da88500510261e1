"""Arguments in, tables and JSON out. Modules here import heavy libraries only inside commands."""
