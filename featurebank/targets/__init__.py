"""The kinds of question, each with its metrics and its rule for deciding."""
