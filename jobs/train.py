"""spark-submit --py-files dist/recsys_spark.zip jobs/train.py RATINGS --out MODEL"""

from recsys_spark.cli import job

if __name__ == "__main__":
    job("train")
