from types import SimpleNamespace

import pytest

from dragoman.params.decode import DecodeParams
from dragoman.stages.search_choice import choose_method

REFERENCES = ["the red door of the old house is shut today"]
WEAK = "the door old"
BETTER = "the red door of an old home was shut"


def choose(outputs, **params):
    """Return the chosen method, for a translator that has the given output for each method that may be tried."""
    translator = SimpleNamespace(
        defaults=DecodeParams(**params),
        codec=SimpleNamespace(text=SimpleNamespace(target_language="en")),
        translate=lambda _, method: [outputs[method]],
    )
    return choose_method(translator, ["source"], REFERENCES)


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"beam": WEAK, "mbr": BETTER}, "mbr"),
        ({"beam": WEAK, "mbr": WEAK}, "beam"),
        ({"beam": WEAK, "mbr": f"{BETTER} {BETTER}"}, "beam"),
        ({"beam": WEAK, "mbr": f"{BETTER} for the evening"}, "mbr"),
        ({"beam": REFERENCES[0]}, "beam"),
        ({"beam": "xyz"}, "beam"),
    ],
    ids=["gain", "no gain", "gain by padding", "long, but nearer the right length", "strong model", "untrained model"],
)
def test_mbr_is_chosen_only_for_a_gain_at_the_right_length(outputs, expected):
    assert choose(outputs) == expected


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"method": "greedy"}, "greedy"),
        ({"beam_size": 8}, "beam"),
        ({"length_penalty": 0.5}, "beam"),
        ({"engine": "ctranslate2"}, "beam"),
        ({"samples": 8}, "mbr"),
    ],
)
def test_params_that_select_a_method_need_no_trial(params, expected):
    assert choose({}, **params) == expected
