"""Reading what users record: tables and bags."""
