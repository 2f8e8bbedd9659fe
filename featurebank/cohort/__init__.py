"""Who counts in a comparison and who stays together: patients, duplicates and splits."""
