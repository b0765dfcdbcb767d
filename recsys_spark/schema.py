"""The column names, and the type of a result, that cross layers."""

from typing import Any

Json = dict[str, Any]

USER = "user_id"
ITEM = "item_id"
RATING = "rating"
TIME = "timestamp"
IDS = (USER, ITEM)

HELD_OUT = "held_out"

SUPPORT = "support"
BIAS = "bias"
FACTORS = "factors"
PICK = "pick"

PREDICTION = "prediction"
BASIS = "basis"
RANK = "rank"
SCORE = "score"
TITLE = "title"
