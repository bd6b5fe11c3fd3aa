from dragoman.project.runner import run_stage
from dragoman.stages.probe import probe_model

if __name__ == "__main__":
    run_stage("probe", probe_model)
