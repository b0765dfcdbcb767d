"""train: fit on all the ratings and save. show: what a saved model holds."""

from pyspark.sql import functions as F

from recsys_spark.fitting.training import TrainingSet
from recsys_spark.progress import log
from recsys_spark.results import Row, Shown, Trained
from recsys_spark.schema import BIAS, ITEM, SUPPORT, USER
from recsys_spark.workflows.job import Job


def train(job: Job, source: str, out: str, items: str | None) -> Trained:
    output = job.output(out, "model")
    ratings = job.ratings(source)
    training = TrainingSet.of(ratings, catalogue=job.catalogue(items, ratings.frame))
    model = job.recipe(job.settings.train.model).fit_on(
        training, lists=job.settings.train.lists or job.settings.input.implicit
    )
    log.info("Saving the model")
    with output.replacing() as folder:
        model.write(folder)
    return Trained(
        **vars(model.summary), source=source, input=ratings.summary(training.users.count, training.items.count), out=out
    )


def show(job: Job, path: str, limit: int) -> Shown:
    """With up to `limit` biases a side: all of them, or else the highest and the lowest."""
    model = job.model(path, with_ranker=True)

    def biases(role: str) -> list[Row]:
        table, are_few = model.table(role).select(role, BIAS, SUPPORT), model.facts[role].count <= limit
        rows = table.orderBy(F.desc(BIAS), role).take(limit if are_few else limit - limit // 2)
        if not are_few:
            rows += table.orderBy(BIAS, F.desc(role)).take(limit // 2)[::-1]
        return [row.asDict() for row in rows]

    return Shown(**vars(model.summary), user_biases=biases(USER), item_biases=biases(ITEM))
