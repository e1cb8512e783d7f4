"""Files, tables and JSON lines, with compression and atomic writes."""
