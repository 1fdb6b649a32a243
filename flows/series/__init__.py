"""A series is a sweep or a table: several runs in one folder, under one budget."""
