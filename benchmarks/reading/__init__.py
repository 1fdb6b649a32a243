"""These modules read labels, predictions and spreadsheets, and find or download data sets."""
