"""score: predictions for a file of pairs, or for every pair that a model knows."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import joinable
from recsys_spark.errors import InputError
from recsys_spark.io import lists, matrix
from recsys_spark.io.cells import ids
from recsys_spark.io.formats import parquet
from recsys_spark.io.lists import Rows
from recsys_spark.io.outputs import Output
from recsys_spark.models.model import Model
from recsys_spark.progress import log
from recsys_spark.schema import BASIS, IDS, ITEM, PREDICTION, USER, Json
from recsys_spark.workflows.job import Job

PAIRS_A_TASK = 2_000_000


def _all_pairs(job: Job, model: Model) -> Rows:
    users, items, limit = model.user_side, model.item_side, job.settings.score.max_pairs
    count = users.count * items.count
    if count > limit:
        raise InputError(
            f"--all-pairs would score {count:,} pairs, and the limit is {limit:,}.\n"
            f"Use recommend for each user's best items, give a file of pairs, or --set score.max_pairs={count}."
        )
    few, many = sorted((users, items), key=lambda side: side.count)
    spread = many.frame.select(many.role).repartition(max(job.work.engine.cores, count // PAIRS_A_TASK))
    grid = spread.crossJoin(joinable(job.work.engine, few.frame.select(few.role), few.count * (40 + few.id_bytes)))
    return Rows.of(grid, {side.role: F.col(side.role).cast(side.id_type) for side in (users, items)}, count)


def _write_matrix(output: Output, model: Model, scored: DataFrame, rows: str) -> None:
    across = model.item_side if rows == USER else model.user_side
    names = matrix.headings(across.frame, across.role)
    packed = matrix.packed(scored, PREDICTION, rows, names, complete=True)
    if not output.is_file:
        output.write(matrix.spread(packed, names))
        return
    cells = F.array_join(F.col(matrix.CELLS).cast("array<string>"), output.separator)
    line = F.concat(output.csv_text(F.col(rows).cast("string")), F.lit(output.separator), cells)
    output.write_csv([rows, *names], ids.ordered(packed, rows).select(line))


def score(job: Job, path: str, pairs: str | None, out: str, *, wide: bool, explain: bool) -> Json:
    """Without `pairs`, every pair is scored."""
    output, model = job.output(out), job.model(path)
    rows = (
        lists.read_pairs(job.work, pairs, job.settings.input, model.known_ids, ordered=output.is_file)
        if pairs
        else _all_pairs(job, model)
    )
    log.info("Scoring %s pairs", f"{rows.count:,}")
    scored = model.score(rows, explain=explain)
    if wide:
        _write_matrix(output, model, scored, ITEM if job.settings.input.rows == "items" else USER)
    elif not output.is_file:
        output.write(scored)
        scored = parquet.folder_frame(job.work, output.files, output.path)
    elif pairs:
        scored = job.work.keep(scored)
        output.write(scored.orderBy(*lists.PLACE).drop(*lists.PLACE))
    else:
        output.write(ids.ordered(scored, *IDS))
    unknown = scored.where(F.col(BASIS) != "both").count() if pairs else 0
    return {"model": model.name, "rows": rows.count, "unknown": unknown, "rejected": rows.rejected, "out": out}
