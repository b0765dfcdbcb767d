"""NumPy in, NumPy out: the inner loops, with no pyspark."""
