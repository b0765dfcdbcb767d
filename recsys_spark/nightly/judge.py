"""Puts the checks together into a night's verdict."""

from dataclasses import dataclass, field, replace

from recsys_spark.errors import InputError
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.nightly import checks, drift, feed_checks
from recsys_spark.nightly.store import PUBLISHED, REFUSED, RunStore
from recsys_spark.progress import log
from recsys_spark.ranking.lists import Targets
from recsys_spark.runs import Check, Run
from recsys_spark.settings import Sections


@dataclass
class Judge:
    settings: Sections
    store: RunStore
    tonight: TrainingSet
    targets: Targets
    live: Run | None = None  # the yardstick
    on_the_feed: list[Check] = field(default_factory=list)

    def verdict(self, run: Run) -> Run:
        """By the checks for which there are figures so far."""
        limits, live = self.settings.checks, self.live
        found = self.on_the_feed + checks.on_the_ratings(run, live, limits) + checks.on_the_outputs(run, live, limits)
        status = PUBLISHED if run.forced or all(check.passed for check in found) else REFUSED
        return replace(run, previous=live.run if live else None, checks=found, status=status)

    def against_live(self, run: Run) -> Run:
        """The verdict, with whichever run is live now as the yardstick."""
        limits, doubt, found = self.settings.checks, self.tonight.ratings.doubt, []
        run = replace(run, new=None, live_model_on_newer=None)
        if live := self.store.last_good():
            log.info("Comparing the ratings with the live run's")
            found.append(feed_checks.rating_range(run, live, limits, has_placeholder=bool(doubt)))
            if change := drift.since(live, self.tonight, self.store, self.settings.recommend, self.targets):
                run = replace(run, new=change.growth, live_model_on_newer=change.on_newer)
                usual = feed_checks.usual_error(live, self.store.history())
                found += feed_checks.ids_kept(change, limits) + feed_checks.new_ratings(live, usual, change, limits)
            found.append(fresh := feed_checks.freshness(run, live, limits))
            if fresh.warns:
                log.warning("%s", fresh.detail)
        if doubt and (not live or found[0].passed):
            raise InputError(doubt)
        self.live, self.on_the_feed = live, found
        return self.verdict(run)
