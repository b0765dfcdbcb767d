"""The session, materialising and the file system: the only code that knows which engine runs."""
