"""What a night did, in the words that the terminal and the page share."""

from datetime import date, timedelta

from recsys_spark.runs import Run


def day(micros: int | None) -> str | None:
    return None if micros is None else str(date(1970, 1, 1) + timedelta(microseconds=micros))


def what_happened(run: Run) -> dict[str, str]:
    said, newer, listed = {}, run.live_model_on_newer, run.recommendations
    if newer and newer.mean_rmse:
        said["Since"] = f"the last model had an RMSE of {newer.rmse:.4f} on {newer.n:,} newer ratings"
        said["Since"] += f", and the mean {newer.mean_rmse:.4f}"
    if newer and newer.ndcg is not None:
        said["Lists"] = f"the last lists had an nDCG of {newer.ndcg:.4f} for {newer.list_users:,} users"
        said["Lists"] += "" if newer.trending_ndcg is None else f", and trending {newer.trending_ndcg:.4f}"
    if run.earliest_time is not None:
        said["Dates"] = f"{day(run.earliest_time)} to {day(run.latest_time)}"
    if run.new:
        said["New"] = f"{run.new.ratings:,} ratings, {run.new.users:,} users, {run.new.items:,} items"
    if listed and listed.items and listed.candidates:
        said["Listed"] = f"{listed.items:,} of {listed.candidates:,} items ({listed.items / listed.candidates:.1%})"
    return said
