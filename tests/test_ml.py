import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from recsys_spark.ml import RatingPredictor
from tests.support import synthetic

pytestmark = pytest.mark.only("spark")


def test_a_pipeline_saves_and_loads_with_what_it_learned(example_sides, tmp_path):
    train, test = (side.toDF("who", "what", "points") for side in example_sides)
    predictor = RatingPredictor(
        userCol="who", itemCol="what", ratingCol="points", predictionCol="guess", regUser=15, regItem=10, sweeps=10
    )
    Pipeline(stages=[predictor]).save(str(tmp_path / "recipe"))
    Pipeline.load(str(tmp_path / "recipe")).fit(train).save(str(tmp_path / "fitted"))
    scored = PipelineModel.load(str(tmp_path / "fitted")).transform(test)
    assert scored.columns == ["who", "what", "points", "guess"]
    assert RegressionEvaluator(labelCol="points", predictionCol="guess").evaluate(scored) == pytest.approx(
        0.7585828, abs=1e-6
    )


def test_cross_validation_picks_the_better_model(spark):
    predictor = RatingPredictor()
    grid = ParamGridBuilder().addGrid(predictor.model, ["mean", "baseline"]).build()
    validator = CrossValidator(
        estimator=predictor,
        estimatorParamMaps=grid,
        evaluator=RegressionEvaluator(labelCol="rating"),
        numFolds=2,
        parallelism=2,
        seed=0,
    )
    assert validator.fit(spark.createDataFrame(synthetic())).bestModel.fitted.name == "baseline"


def test_temporal_takes_its_times_from_the_time_column(spark):
    ratings = synthetic().assign(when=lambda rows: 10**9 + rows.item_id % 2 * 10**7)
    ratings["rating"] += (ratings.item_id % 2 - 0.5) * (ratings.user_id % 7 - 3)
    frame = spark.createDataFrame(ratings)
    fitted = RatingPredictor(model="temporal", timeCol="when", rank=1, sweeps=1).fit(frame)
    error = RegressionEvaluator(labelCol="rating")
    assert error.evaluate(fitted.transform(frame)) < error.evaluate(fitted.transform(frame.drop("when")))
