"""spark-submit --py-files dist/recsys_spark.zip jobs/score.py MODEL PAIRS --out SCORES"""

from recsys_spark.cli import job

if __name__ == "__main__":
    job("score")
