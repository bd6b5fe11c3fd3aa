"""Translates whole documents. A format lists the texts of a file and takes their translations back."""
