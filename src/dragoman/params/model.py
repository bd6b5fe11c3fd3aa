"""The `model` section: the architecture and its dimensions."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from dragoman.params.base import Auto, Count, Fraction, LocalPath, Location, Section

HEAD_WIDTH = 64

SizeName = Literal["tiny", "mini", "small", "medium", "base"]


class Size(NamedTuple):
    """The dimensions that a `model.size` preset selects."""

    width: int
    encoder_layers: int
    decoder_layers: int


SIZES: dict[str, dict[SizeName, Size]] = {
    "transformer": {
        "tiny": Size(128, 2, 2),
        "mini": Size(128, 4, 2),
        "small": Size(192, 4, 2),
        "medium": Size(320, 6, 3),
        "base": Size(512, 6, 6),
    },
    "lstm": {
        "tiny": Size(128, 1, 1),
        "mini": Size(192, 2, 2),
        "small": Size(256, 2, 2),
        "medium": Size(512, 2, 2),
        "base": Size(768, 4, 4),
    },
}


class ModelParams(Section):
    """The keys of `model` in params.yaml."""

    section = "model"

    architecture: LocalPath = Field("transformer", description="transformer, lstm, or the path of a custom .py file")
    options: dict[str, JsonValue] = Field({}, description="custom architecture: values for its config's other fields")
    size: SizeName | Auto = Field(
        "auto", description="tiny, mini, small, medium or base: presets for the next three keys"
    )
    width: Count | Auto = Field("auto", description=f"the hidden size; a multiple of {HEAD_WIDTH} in a transformer")
    encoder_layers: Count | Auto = Field("auto", description="the encoder's depth")
    decoder_layers: Count | Auto = Field("auto", description="the decoder's depth; fewer translate faster")
    dropout: Fraction | Auto = Field("auto", description="the dropout rate; raise it for many epochs on a small corpus")
    feed_forward: Count | Auto = Field(
        "auto", description="transformer: the inner dimension of the feed-forward layers"
    )
    embedding_size: Count | Literal["auto", "one-hot"] = Field(
        "auto", description="lstm: the embedding dimension, or one-hot"
    )
    bidirectional: bool = Field(True, description="lstm: use a bidirectional encoder")
    skip_connections: bool = Field(True, description="lstm: residual connections around each layer")
    attention: Literal["none", "dot", "bilinear", "additive"] = Field(
        "bilinear", description="lstm: none, dot, bilinear or additive"
    )
    source_vectors: Location | None = Field(
        None, description="pretrained embeddings: a word2vec, GloVe or fastText text file"
    )
    target_vectors: Location | None = Field(None, description="the same, for the target language")
    freeze_vectors: bool = Field(False, description="do not update the pretrained embeddings in training")

    @property
    def vector_files(self) -> list[str]:
        return [path for path in (self.source_vectors, self.target_vectors) if path]

    @property
    def architecture_file(self) -> str | None:
        return None if self.architecture in SIZES else self.architecture

    @field_validator("architecture")
    @classmethod
    def validate_architecture(cls, name: str) -> str:
        if name not in SIZES and not name.endswith(".py"):
            raise ValueError(f"{name!r} is not allowed. Use {', '.join(SIZES)}, or the path of a .py file")
        return name

    @model_validator(mode="after")
    def validate_keys(self) -> Self:
        if self.options and not self.architecture_file:
            raise ValueError(f"options is for a custom architecture, not for {self.architecture}. Set options: {{}}")
        self.validate_width()
        if self.architecture == "lstm" and self.embedding_size == "one-hot" and self.vector_files:
            raise ValueError("embedding_size: one-hot cannot use word vectors. Set embedding_size to auto")
        if self.freeze_vectors and not self.vector_files:
            raise ValueError("freeze_vectors requires word vectors. Set source_vectors or target_vectors")
        return self

    def validate_width(self) -> None:
        """Raise unless the width divides evenly among the attention heads or the LSTM's directions."""
        if self.architecture == "transformer":
            divisor, reason = HEAD_WIDTH, "attention heads"
        elif self.architecture == "lstm" and self.bidirectional:
            divisor, reason = 2, "directions"
        else:
            return
        if self.width != "auto" and self.width % divisor:
            nearest = max(1, round(self.width / divisor)) * divisor
            raise ValueError(f"width must be a multiple of {divisor} for its {reason}, not {self.width}. Try {nearest}")
