"""Long steps announce themselves on this logger; the command decides how that looks."""

import logging

log = logging.getLogger("recsys_spark")
