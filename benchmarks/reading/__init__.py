"""Reading labels, predictions, spreadsheets and downloads."""
