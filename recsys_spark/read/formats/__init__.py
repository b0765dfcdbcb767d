"""From each kind of source to `Table`s: rows of cells with no meaning yet."""
