"""Stage two: from a bank to scores and a model."""
