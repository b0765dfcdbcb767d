"""spark-submit --py-files dist/recsys_spark.zip jobs/nightly.py RATINGS --out ROOT"""

from recsys_spark.cli import job

if __name__ == "__main__":
    job("nightly")
