"""spark-submit --py-files dist/recsys_spark.zip jobs/similar.py MODEL --out LISTS"""

from recsys_spark.cli import job

if __name__ == "__main__":
    job("similar")
