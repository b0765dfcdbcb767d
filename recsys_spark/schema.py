"""The column names that cross layers."""

USER = "user_id"
ITEM = "item_id"
RATING = "rating"
TIME = "timestamp"
MICROS = "micros"  # the time, once it has been parsed
IDS = (USER, ITEM)

HELD_OUT = "held_out"

SUPPORT = "support"
AVERAGE = "average"
OFFSET = "offset"
BIAS = "bias"
FACTORS = "factors"
VARIANCES = "variances"
PICK = "pick"

PREDICTION = "prediction"
BASIS = "basis"
RANK = "rank"
SCORE = "score"
TITLE = "title"
BECAUSE = "because"
SIMILAR = "similar_item_id"
