"""The typed schema of params.yaml, with one pydantic model per section, and the recipes that fill it."""
