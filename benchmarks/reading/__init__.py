"""Read labels, predictions and spreadsheets, and find or download data sets."""
