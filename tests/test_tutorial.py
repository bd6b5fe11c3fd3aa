"""Runs every command of docs/tutorial.md, in order, on a small synthetic corpus."""

import csv
import json
import re
import shlex
from contextlib import ExitStack

import pytest

from tests.dvc_project import Workspace
from tests.helpers import ROOT, generate_number_pairs

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
COMMANDS = "".join(re.findall(r"(?s)```sh\n(.*?)```", TUTORIAL)).splitlines()
SWEEP_ROW = re.compile(r"(?m)^(\w+) +(\d) .* (\w{8})  (sweep-\w{6})$")


def map_sweep_ids(output):
    """Map each run id and experiment name of the tutorial's table to that of the same settings in `output`."""
    documented_rows, actual_rows = (sorted(SWEEP_ROW.findall(text)) for text in (TUTORIAL, output))
    row_pairs = zip(documented_rows, actual_rows, strict=True)
    return {documented[column]: actual[column] for documented, actual in row_pairs for column in (2, 3)}


@pytest.mark.slow
def test_the_tutorials_commands_lead_from_a_file_to_a_served_model(tmp_path):
    with (tmp_path / "corpus.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("English", "German"), *(pair[::-1] for pair in generate_number_pairs(2500))])
    workspace = Workspace(tmp_path, ROOT / "src")
    replacements = {"Wir gehen morgen ins Kino.": "eins fünf drei."}
    outputs = {}
    with ExitStack() as servers:
        for documented_command in COMMANDS:
            command = documented_command
            for old, new in replacements.items():
                command = command.replace(old, new)
            arguments = shlex.split(command)
            if arguments[0] == "cd":
                workspace.root /= arguments[1]
            elif arguments[-2] == "--port":
                url = servers.enter_context(workspace.run_server(*arguments[:-2]))
                replacements[f"localhost:{arguments[-1]}"] = f"--silent {url}"
            else:
                output = outputs[" ".join(arguments[:2])] = workspace.run(*arguments)
                if arguments[1] == "sweep":
                    replacements |= map_sweep_ids(output)
                elif arguments[1] == "repro":
                    replacements["RUN_ID"] = re.findall(r"MLflow run (\w{32})", output)[-1]

    assert outputs["dragoman translate"].endswith("one five three.\n")
    assert replacements["70cb6385"] in outputs["dragoman compare"]
    assert "Running stage 'train'" not in outputs["dvc repro"]
    assert replacements["RUN_ID"].startswith(replacements["70cb6385"])
    assert json.loads(outputs["curl --silent"]) == {"predictions": ["one five three."]}
