from dragoman.project.runner import run_stage
from dragoman.stages.test_sets import read_test_sets

if __name__ == "__main__":
    run_stage("test_sets", read_test_sets)
