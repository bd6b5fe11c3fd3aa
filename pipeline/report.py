from dragoman.project.runner import run_stage
from dragoman.stages.report import write_evaluation_report

if __name__ == "__main__":
    run_stage("report", write_evaluation_report)
