from dragoman.project.runner import run_stage
from dragoman.stages.train import train_model

if __name__ == "__main__":
    run_stage("train", train_model)
