"""One module for each stage of dvc.yaml. Each has a function that takes the params and the paths."""
