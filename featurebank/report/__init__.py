"""From results to files, pages and terminal text."""
