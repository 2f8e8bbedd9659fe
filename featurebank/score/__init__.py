"""From held-out answers to estimates, comparisons and warnings, in one typed summary."""
