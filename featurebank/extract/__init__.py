"""Stage one: from frames to the feature rows of a bank."""
