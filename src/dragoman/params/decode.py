"""The `decode` section: the search settings that a model directory stores as its defaults."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from dragoman.errors import DragomanError
from dragoman.params.base import Auto, Count, Section, Seed

BeamWidth = Annotated[int, Field(ge=1, le=1000)]

# The method that passing an option selects.
IMPLIED_METHODS = {
    "beam_size": "beam",
    "stop_after": "beam",
    "samples": "mbr",
    "temperature": "sample",
    "top_k": "sample",
    "top_p": "sample",
}
# The methods that read an option. A seed implies none, because it alone must not make the output random.
METHODS_BY_KEY = {key: [method] for key, method in IMPLIED_METHODS.items()} | {
    "temperature": ["sample", "mbr"],
    "seed": ["sample", "mbr"],
}
BEAM_KEYS = ("beam_size", "stop_after", "n_best", "length_penalty")  # with one of these set, `auto` is beam search
MBR_MIN_LENGTH_RATIO = 0.7  # a weak model's samples end early, most of all on text unlike its corpus
PYTHON_TYPES = {"integer": int, "number": float, "string": str, "boolean": bool}  # by JSON Schema type


class DecodeParams(Section):
    """The keys of `decode` in params.yaml."""

    section = "decode"

    method: Literal["auto", "beam", "greedy", "sample", "mbr", "exhaustive"] = Field(
        "auto", description="beam, greedy, sample, mbr or exhaustive; auto chooses beam or mbr on valid"
    )
    beam_size: BeamWidth = Field(4, description="beam: the number of hypotheses to keep")
    stop_after: Count | None = Field(None, description="beam: stop early, once this many hypotheses have finished")
    samples: BeamWidth = Field(32, description="mbr: the number of samples to choose from")
    n_best: BeamWidth = Field(1, description="translations to list for each sentence, with their probabilities")
    length_penalty: Annotated[float, Field(ge=0, le=10)] = Field(
        1.0, description="scores are divided by length to this power; 0 disables it"
    )
    min_length_ratio: Annotated[float, Field(ge=0, le=2)] | Auto = Field(
        "auto", description="an output has at least this many times the expected tokens; auto is 0 except for mbr"
    )
    max_length_ratio: Annotated[float, Field(gt=0, le=100)] = Field(
        3.0, description="an output has at most this many times the expected tokens, plus 10"
    )
    max_length: Count | None = Field(None, description="truncate an output at this many tokens")
    temperature: Annotated[float, Field(ge=0.001, le=1000)] = Field(
        1.0, description="sample and mbr: softmax temperature; below 1 favours the probable tokens"
    )
    top_k: Count | None = Field(None, description="sample: only from this many most probable tokens")
    top_p: Annotated[float, Field(gt=0, le=1)] = Field(
        1.0, description="sample: nucleus sampling, from the top tokens that sum to this probability"
    )
    seed: Seed = Field(1, description="sample and mbr: the random seed; equal seeds give equal samples")
    engine: Literal["auto", "ctranslate2", "pytorch"] = Field(
        "auto", description="ctranslate2 (int8) or pytorch (fp32); auto prefers ctranslate2 on a CPU"
    )

    @classmethod
    def get_value_types(cls) -> dict[str, type]:
        """Return each param's type. The command's options and a served model's signature are built from these."""
        schemas = cls.model_json_schema()["properties"]
        return {name: PYTHON_TYPES[schema.get("anyOf", [schema])[0]["type"]] for name, schema in schemas.items()}

    def get_min_length_ratio(self) -> float:
        if self.min_length_ratio != "auto":
            return self.min_length_ratio
        return MBR_MIN_LENGTH_RATIO if self.method == "mbr" else 0.0

    def list_ignored_keys(self, keys: Iterable[str]) -> list[str]:
        """Return the keys that this method ignores."""
        return [key for key in keys if self.method not in METHODS_BY_KEY.get(key, [self.method])]

    def apply_overrides(self, options: dict[str, Any]) -> Self:
        """Return the params with one call's options applied. An option implies its method, and none may be ignored."""
        method = options.get("method", "auto")
        if method == "auto":
            method = "beam" if self.method == "auto" else self.method  # only the decode stage has a valid set
            other_keys = [key for key in options if key in IMPLIED_METHODS and method not in METHODS_BY_KEY[key]]
            method = IMPLIED_METHODS[other_keys[0]] if other_keys else method
        params = self.parse(self.model_dump() | options | {"method": method})
        if ignored_keys := params.list_ignored_keys(options):
            key = ignored_keys[0]
            methods = " or ".join(METHODS_BY_KEY[key])
            raise DragomanError(f"{key} is for the method {methods}, not {params.method}. Remove it.")
        return params
