"""A photo archive: its pictures, their metadata and sidecars, the ledger, write-back and undo."""
