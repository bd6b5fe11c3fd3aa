from dragoman.project.runner import run_stage
from dragoman.stages.decode import translate_sets

if __name__ == "__main__":
    run_stage("decode", translate_sets)
