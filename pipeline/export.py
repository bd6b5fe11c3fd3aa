from dragoman.project.runner import run_stage
from dragoman.stages.export import export_translator

if __name__ == "__main__":
    run_stage("export", export_translator)
