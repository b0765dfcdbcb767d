"""Where a job runs."""

import re
from dataclasses import dataclass, field
from typing import Literal

from recsys_spark.options import Options


@dataclass(frozen=True)
class EngineSettings(Options):
    name: Literal["spark", "sail"] | None = None  # None is Spark, or Sail when there is no Java
    master: str | None = None
    remote: str | None = None
    memory: str | None = None
    jars: tuple[str, ...] = ()
    conf: dict[str, str] = field(default_factory=dict)
    scratch: str | None = None
    block_ratings: int | None = None
    max_item_mb: int = 2500

    def rules(self) -> dict[str, bool]:
        return {
            "master and remote cannot both be given": not (self.master and self.remote),
            "Sail runs inside this process, so it takes no master or remote": not (
                self.name == "sail" and (self.master or self.remote)
            ),
            "remote must start with sc://": self.remote is None or self.remote.startswith("sc://"),
            "memory must look like 4g or 800m": self.memory is None or bool(re.fullmatch(r"\d+[mgMG]", self.memory)),
            "block_ratings must be at least 1": self.block_ratings is None or self.block_ratings >= 1,
        }
