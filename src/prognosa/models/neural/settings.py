"""What can be chosen about a network, and the named models as sets of such choices."""

from typing import Any, Literal, get_args

from pydantic import Field, ValidationInfo, field_validator

from prognosa.models.estimator import Settings
from prognosa.support.errors import suggestion

ATTENTION_HEADS = 4

EncoderName = Literal["linear", "mlp", "snn", "transformer", "snn-transformer"]
FusionName = Literal[
    "gate",
    "concat",
    "sum",
    "bilinear",
    "mean",
    "attention",
    "uncertainty",
    "cross-attention",
    "masked-transformer",
    "kronecker",
    "co-attention",
    "dense-attention",
    "translation",
    "latent-differentiation",
]


class NetworkSettings(Settings):
    """A named model changes some of these defaults."""

    encoder: EncoderName = Field("transformer", description="A Transformer reads expression only.")
    fusion: FusionName = Field("gate", description="How the modalities are joined.")
    head: Literal["hazards", "cox"] = Field("hazards", description="Yearly hazards, or one Cox score.")
    width: int = Field(256, ge=ATTENTION_HEADS, le=1024, multiple_of=ATTENTION_HEADS)
    depth: int = Field(1, ge=1, le=8, description="Hidden layers in each encoder.")
    cnn_depth: int = Field(4, ge=2, le=6, description="Layers of the CNN that reads a CT.")
    dropout: float = Field(0.25, ge=0, le=0.9, description="In the encoders, the fusion and the head.")
    input_dropout: float = Field(0.2, ge=0, le=0.9, description="Share of inputs hidden in a step.")
    modality_dropout: float = Field(0.2, ge=0, le=0.9, description="Share of modalities hidden in a step.")
    corruption: float = Field(0, ge=0, le=0.5, description="Share of modalities replaced by noise in a step.")
    linear_path: bool = Field(False, description="Add a linear map of the inputs to each embedding.")
    pathways_per_step: int = Field(16, ge=1, description="Pathways that the Transformer reads in a step.")
    regions_per_step: int = Field(8, ge=1, description="Regions of a slide that attention reads in a step.")
    fusion_loss: float = Field(
        1, ge=0, le=1000, description="Weight of the fusion's own loss, if it has one."
    )
    reconstruction: float = Field(0, ge=0, le=1000, description="Weight of the reconstruction loss.")
    alignment: float = Field(0, ge=0, le=1000, description="Weight of the alignment loss.")
    members: int = Field(5, ge=1, le=20, description="Networks trained side by side and averaged.")
    learning_rate: float = Field(1e-3, gt=0, le=1e6)
    weight_decay: float = Field(1e-4, ge=0, le=100)
    batch_size: int = Field(64, ge=2)
    epochs: int = Field(50, ge=1, le=10_000, description="The most; training stops early.")
    patience: int = Field(15, ge=1, description="Epochs without gain on the inner folds before stopping.")
    precision: Literal["auto", "float32", "bfloat16"] = Field("auto", description="In training.")
    ewc: float = Field(
        100, ge=0, le=1e9, description="How firmly an update holds the weights; 0 is not at all."
    )

    @field_validator("encoder", "fusion", "head", "precision", mode="before")
    @classmethod
    def _suggest(cls, value: Any, info: ValidationInfo) -> Any:
        choices = get_args(cls.model_fields[str(info.field_name)].annotation)
        if value not in choices:
            raise ValueError(f'there is no "{value}". {suggestion(str(value), choices)}'.rstrip("."))
        return value


_OF_REGIONS = {
    "encoder": "linear",
    "linear_path": True,
    "learning_rate": 5e-4,
    "batch_size": 32,
    "epochs": 20,
    "patience": 4,
}
PRESETS: dict[str, dict[str, Any]] = {
    "madsurv": {"corruption": 0.1, "linear_path": True, "patience": 10},
    "cross-attention": {
        "encoder": "mlp",
        "fusion": "cross-attention",
        "head": "cox",
        "width": 128,
        "epochs": 100,
    },
    "masked-transformer": {
        "encoder": "mlp",
        "fusion": "masked-transformer",
        "head": "cox",
        "width": 128,
        "modality_dropout": 0.5,
        "reconstruction": 1.0,
        "alignment": 0.1,
        "learning_rate": 2e-4,
        "batch_size": 32,
        "epochs": 150,
        "patience": 30,
    },
    "deepsurv": {"encoder": "linear", "fusion": "sum", "head": "cox", "width": 64, "epochs": 100},
    "mlp": {"encoder": "mlp", "fusion": "concat"},
    "snn": {"encoder": "snn", "fusion": "concat"},
    "snn-transformer": {"encoder": "snn-transformer", "fusion": "concat"},
    "porpoise": _OF_REGIONS | {"fusion": "kronecker"},
    "mcat": _OF_REGIONS | {"fusion": "co-attention"},
    "survpath": _OF_REGIONS | {"fusion": "dense-attention", "pathways_per_step": 64},
    "cmta": _OF_REGIONS | {"fusion": "translation"},
    "ld-cvae": _OF_REGIONS | {"fusion": "latent-differentiation"},
}
SHAPE_SETTINGS = (
    "encoder",
    "fusion",
    "head",
    "width",
    "depth",
    "cnn_depth",
    "members",
    "linear_path",
    "reconstruction",
)
