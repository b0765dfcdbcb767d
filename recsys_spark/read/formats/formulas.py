"""An apostrophe keeps a spreadsheet from running text as a formula. We add one on writing, and drop it on reading."""

import re

from pyspark.sql import Column
from pyspark.sql import functions as F

from recsys_spark.read.values import NUMBER

# Text that already starts with apostrophes gets one more, so that reading can always take one off.
_FORMULA = r"'*(?:[ \n]*[=+@-]|[\t\r])"
_NEGATIVE_NUMBER = NUMBER.replace("[+-]?", "-", 1)


def guarded(text: Column) -> Column:
    is_formula = text.rlike(f"^{_FORMULA}") & ~text.rlike(_NEGATIVE_NUMBER.replace("$", r"\z"))
    return F.when(is_formula, F.concat(F.lit("'"), text)).otherwise(text)


def unguarded(text: Column) -> Column:
    return F.regexp_replace(text, f"^'({_FORMULA})", "$1")


def unguarded_name(name: str) -> str:
    return name[1:] if re.match(f"'{_FORMULA}", name) else name
