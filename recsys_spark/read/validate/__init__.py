"""What a table's cells mean: which are the ids, the rating and the time, and whether a row can be used."""
