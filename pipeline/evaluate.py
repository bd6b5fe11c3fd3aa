from dragoman.project.runner import run_stage
from dragoman.stages.evaluate import score_translations

if __name__ == "__main__":
    run_stage("evaluate", score_translations)
