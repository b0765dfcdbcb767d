"""train: fit on all the ratings and save. show: what a saved model holds."""

from pyspark.sql import functions as F

from recsys_spark.models.model import Parameters
from recsys_spark.models.saved import describe, read_model, write_model
from recsys_spark.models.training import TrainingSet
from recsys_spark.progress import log
from recsys_spark.schema import BIAS, SUPPORT, Json
from recsys_spark.workflows.job import Job


def train(job: Job, source: str, out: str) -> Json:
    output = job.output(out, "model")
    ratings = job.ratings(source)
    training = TrainingSet.of(job.work, ratings)
    model = job.settings.models[job.settings.train.model].fit_on(training)
    log.info("Saving the model")
    with output.replacing() as folder:
        write_model(model, folder)
    summary = ratings.summary(training.users.count, training.items.count)
    return {"source": source, "input": summary, **describe(model), "out": out}


def show(job: Job, path: str, limit: int) -> Json:
    """With up to `limit` biases a side: all of them, or else the highest and the lowest."""
    model = read_model(job.work, path)

    def biases(side: Parameters) -> list[Json]:
        table = side.table.select(side.role, BIAS, SUPPORT)
        rows = table.orderBy(F.desc(BIAS), side.role).take(limit if side.count <= limit else limit - limit // 2)
        if side.count > limit:
            rows += table.orderBy(BIAS, F.desc(side.role)).take(limit // 2)[::-1]
        return [row.asDict() for row in rows]

    return {**describe(model), "user_biases": biases(model.user_side), "item_biases": biases(model.item_side)}
