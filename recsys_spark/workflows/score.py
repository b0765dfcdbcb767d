"""score: predictions for a file of pairs, or for every pair that a model knows."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.errors import InputError
from recsys_spark.models.model import Model
from recsys_spark.progress import log
from recsys_spark.ranking.lists import refuse_other_ids
from recsys_spark.read import ids, side_inputs
from recsys_spark.read.ratings import read_ratings
from recsys_spark.read.side_inputs import Pairs
from recsys_spark.results import Scored
from recsys_spark.schema import BASIS, IDS, ITEM, PREDICTION, USER
from recsys_spark.workflows.job import Job
from recsys_spark.write import matrix
from recsys_spark.write.outputs import Output, read_back
from recsys_spark.write.tables import TableOutput

PAIRS_PER_TASK = 2_000_000


def _all_pairs(job: Job, model: Model) -> Pairs:
    facts, limit, backend = model.facts, job.settings.score.max_pairs, job.scope.backend
    count = facts[USER].count * facts[ITEM].count
    if count > limit:
        raise InputError(
            f"--all-pairs would score {count:,} pairs, and the limit is {limit:,}.\n"
            f"Use recommend for each user's best items, give a file of pairs, or --set score.max_pairs={count}."
        )
    few, many = sorted(IDS, key=lambda role: facts[role].count)
    spread = model.learned.table(many).select(many).repartition(max(backend.cores, count // PAIRS_PER_TASK))
    grid = spread.crossJoin(
        backend.joinable(model.learned.table(few).select(few), facts[few].count * (40 + facts[few].id_bytes))
    )
    return Pairs.of(grid, {role: F.col(role).cast(facts[role].id_type) for role in IDS}, count)


def _write_matrix(output: Output | TableOutput, model: Model, scored: DataFrame, rows: str) -> None:
    across = ITEM if rows == USER else USER
    names = matrix.headings(model.learned.table(across), across)
    packed = matrix.packed(scored, PREDICTION, rows, names, complete=True)
    if not (isinstance(output, Output) and output.is_file):
        output.write(matrix.spread(packed, names))
        return
    cells = F.array_join(F.col(matrix.CELLS).cast("array<string>"), output.csv.separator)
    line = F.concat(output.csv.text(F.col(rows).cast("string")), F.lit(output.csv.separator), cells)
    output.write_csv([rows, *names], packed, line, ids.sort_keys(packed, rows))


def score(
    job: Job, path: str, pairs: str | None, out: str, *, ratings: str | None, wide: bool, explain: bool
) -> Scored:
    """Without `pairs`, every pair is scored."""
    output, model = job.target(out), job.model(path)
    model.refuse_if_implicit()
    if ratings:
        checked = read_ratings(job.scope, ratings, job.settings.input, strict=False, keep_repeats=True)
        refuse_other_ids(model, checked.frame)
        model = model.with_newcomers(checked)
    rows = (
        side_inputs.read_pairs(
            job.scope,
            pairs,
            job.settings.input,
            model.learned.table,
            ordered=output.is_file,
            timed=model.learned.uses_time,
        )
        if pairs
        else _all_pairs(job, model)
    )
    log.info("Scoring %s pairs", f"{rows.count:,}")
    scored = model.score(rows, explain=explain, interval=job.settings.score.interval)
    if wide:
        _write_matrix(output, model, scored, ITEM if job.settings.input.rows == "items" else USER)
    elif isinstance(output, TableOutput):
        output.write(scored := job.scope.cache(scored) if pairs else scored)
    elif not output.is_file:
        output.write(scored)
        scored = read_back(job.scope, output.path)
    elif pairs:
        scored = job.scope.cache(scored)
        output.write(scored, list(map(F.col, side_inputs.PLACE)), without=side_inputs.PLACE)
    else:
        output.write(scored, ids.sort_keys(scored, *IDS))
    unknown = scored.where(F.col(BASIS) != "both").count() if pairs else 0
    return Scored(model.name, rows.count, unknown, rows.rejected, out)
