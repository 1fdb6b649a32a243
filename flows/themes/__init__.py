"""Themes are the commonest failures of a run in words, with every failed trace assigned to one."""
