"""The whole of params.yaml. A stage imports only its own sections, so that the others cannot rerun it."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from dragoman.errors import DragomanError
from dragoman.params.base import Section
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.params.decode import DecodeParams
from dragoman.params.evaluate import EvaluateParams
from dragoman.params.model import ModelParams
from dragoman.params.train import TrainParams
from dragoman.params.vocabulary import VocabularyParams


class Params(Section):
    """All sections, and the validation that involves more than one."""

    data: DataParams = Field(description="the languages and the corpus, as `dragoman use sample` shows")
    clean: CleanParams = Field(default_factory=CleanParams.model_construct)
    vocabulary: VocabularyParams = Field(default_factory=VocabularyParams.model_construct)
    model: ModelParams = Field(default_factory=ModelParams.model_construct)
    train: TrainParams = Field(default_factory=TrainParams.model_construct)
    decode: DecodeParams = Field(default_factory=DecodeParams.model_construct)
    evaluate: EvaluateParams = Field(default_factory=EvaluateParams.model_construct)

    @field_validator("*", mode="before")
    @classmethod
    def replace_empty_section(cls, values: object) -> object:
        return {} if values is None else values

    @model_validator(mode="after")
    def validate_test_set_languages(self) -> Self:
        for name, sources in self.evaluate.test_sets.items():
            try:
                self.data.replace_sources(sources)
            except DragomanError as error:
                raise DragomanError(str(error).replace("data", f"evaluate.test_sets.{name}", 1)) from None
        return self

    @model_validator(mode="after")
    def validate_engine(self) -> Self:
        if self.decode.engine != "ctranslate2":
            return self
        if self.decode.method not in ("beam", "greedy"):
            setting = f"decode.method: {self.decode.method}"
        elif self.decode.stop_after:
            setting = f"decode.stop_after: {self.decode.stop_after}"
        elif self.model.architecture != "transformer" and not self.train.init_from:
            setting = f"model.architecture: {self.model.architecture}"
        else:
            return self
        raise ValueError(f"decode.engine: ctranslate2 does not support {setting}. Set decode.engine: auto")

    @model_validator(mode="after")
    def validate_vector_files(self) -> Self:
        if self.vocabulary.joint and len(self.model.vector_files) > 1:
            raise ValueError("word vectors for both languages need separate vocabularies. Set vocabulary.joint: false")
        return self
