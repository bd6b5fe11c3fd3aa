from dragoman.project.runner import run_stage
from dragoman.stages.check import check_params

if __name__ == "__main__":
    run_stage("check", check_params)
