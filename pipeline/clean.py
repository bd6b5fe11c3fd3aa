from dragoman.project.runner import run_stage
from dragoman.stages.clean import clean_and_split

if __name__ == "__main__":
    run_stage("clean", clean_and_split)
