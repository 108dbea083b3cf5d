"""Records, Arrow tables, the journal and the candidate store."""
