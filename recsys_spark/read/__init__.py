"""Sources to checked ratings, pairs, users and catalogues."""
