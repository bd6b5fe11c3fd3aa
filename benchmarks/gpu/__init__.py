"""Checks a GPU's results against the CPU's, and measures training and search on it. Needs neither DVC nor MLflow."""
