from dragoman.project.runner import run_stage
from dragoman.stages.convert import convert_trained_model

if __name__ == "__main__":
    run_stage("convert", convert_trained_model)
