"""Submitting requests in batches, and collecting their answers into the ledger."""
