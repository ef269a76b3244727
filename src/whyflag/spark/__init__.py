"""whyflag on Apache Spark. The estimators' own ``fit`` takes a Spark DataFrame too."""

from whyflag.spark.scoring import explain, score

__all__ = ["explain", "score"]
