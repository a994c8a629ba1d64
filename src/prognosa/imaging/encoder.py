"""A frozen image encoder from Hugging Face or a folder, which turns tiles into embeddings."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from prognosa.imaging.batches import SetupError
from prognosa.imaging.cache import digest_of
from prognosa.support.errors import listing, require

DEFAULT_ENCODER = "facebook/dinov2-small"
TILE_PIXELS = 224
BATCH = 8
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
FILES = ["config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]
# Parts that an embedding does not pass through, so a checkpoint may have them or lack them.
UNUSED_WEIGHT = re.compile(
    r"^(timm_model\.)?(\w*classifier|\w*head\w*|fc|decoder|text_model|\w+_projection)\.|pooler\.dense\."
    r"|(mask_token|position_ids|relative_position_index|num_batches_tracked|logit_scale|logit_bias)$"
)

Scaling = dict[str, Any]
"""`image_mean` and `image_std` of pixels from 0 to 1, and perhaps the input's `side` and `bgr`."""


def _refusal(name: str, reason: str) -> SetupError:
    return SetupError(f'The encoder "{name}" {reason}')


def _download(name: str, revision: str | None) -> Path:
    """The copy already on this machine, if it is whole, so that nothing needs the network twice."""
    hub = require("huggingface_hub", extra="imaging")
    try:
        if isinstance(known := hub.try_to_load_from_cache(name, "model.safetensors", revision=revision), str):
            folder = Path(known).parent
            if (revision or _stated_scaling(folder)) and _json(folder / "config.json"):
                return folder
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=FILES))
    except Exception as error:
        causes = [error, error.__cause__]
        if any(isinstance(cause, hub.errors.GatedRepoError) for cause in causes):
            raise _refusal(
                name,
                f"is gated. Accept its terms at https://huggingface.co/{name}, then log in: "
                "run `hf auth login`, or set HF_TOKEN.",
            ) from error
        raise _refusal(
            name,
            f"is not a folder, and could not be fetched from Hugging Face ({type(error).__name__}). Check "
            "the name and the network, log in with `hf auth login` if it is private, or give the folder of a "
            "downloaded model.",
        ) from error


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}


def _stated_scaling(folder: Path) -> dict[str, Any]:
    """In the words of an image processor, wherever the makers put it."""
    if timm := _json(folder / "config.json").get("pretrained_cfg"):
        stated = {"image_mean": timm.get("mean"), "image_std": timm.get("std")}
        return stated | {"size": timm.get("input_size", [None])[-1]}
    nested = _json(folder / "processor_config.json").get("image_processor")
    return nested or _json(folder / "preprocessor_config.json")


def _scaling(folder: Path) -> Scaling:
    """An image processor's steps as one shift and scale. Its crop is left out: a tile is read whole."""
    stated = {key: value for key, value in _stated_scaling(folder).items() if value is not None}
    mean, spread = (np.broadcast_to(stated.get(key, usual), 3) for key, usual in IMAGENET.items())
    if not stated.get("do_normalize", "do_flip_channel_order" not in stated):
        mean, spread = np.zeros(3), np.ones(3)
    factor = 255 * stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 255
    size = (stated.get("do_center_crop", True) and stated.get("crop_size")) or stated.get("size")
    return {
        "image_mean": ((mean + stated.get("rescale_offset", 0)) / factor).tolist(),
        "image_std": (spread ** (1 + stated.get("include_top", 0)) / factor).tolist(),
        "side": size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size,
        "bgr": stated.get("do_flip_channel_order", False),
    }


def _configuration(folder: Path, name: str) -> Any:
    transformers, stated = require("transformers", extra="imaging"), _json(folder / "config.json")
    if remote := [
        *stated.get("auto_map", {}).values(),
        *_stated_scaling(folder).get("auto_map", {}).values(),
    ]:
        raise _refusal(
            name,
            f"is defined by remote code ({listing(remote)}), which Prognosa does not run. Compute its "
            "embeddings with its makers' code, and list the .h5 files in the manifest.",
        )
    if "architecture" in stated or "pretrained_cfg" in stated:
        try:
            import timm  # noqa: F401
        except Exception as error:  # With a torchvision built for another PyTorch, this is a RuntimeError.
            raise _refusal(
                name, f"is in timm's format, so timm is needed ({error}). Run: pip install timm"
            ) from error
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.model_type == "timm_wrapper" and stated.get("global_pool"):
        config.model_args = {"global_pool": stated["global_pool"]} | (config.model_args or {})
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # A masked autoencoder hides patches only to be trained.
    return config


def _load(folder: Path, name: str, exact: bool) -> tuple[Any, Scaling]:
    """Only safetensors are read, no remote code runs, and every weight that is used comes from the file."""
    transformers = require("transformers", extra="imaging")
    transformers.utils.logging.disable_progress_bar()
    transformers.utils.logging.set_verbosity_error()
    try:
        network, loading = transformers.AutoModel.from_pretrained(
            folder,
            config=_configuration(folder, name),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
        processor = _json(folder / "preprocessor_config.json")
        scaling = _scaling(folder) if exact else {key: processor.get(key, IMAGENET[key]) for key in IMAGENET}
    except (SetupError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise _refusal(name, f"cannot be loaded by transformers: {cause}") from error
    # Some releases of transformers give each name with its two shapes, and some alone.
    misshapen = [each if isinstance(each, str) else each[0] for each in loading["mismatched_keys"]]
    faults = {
        "lacks weights that its network needs": loading["missing_keys"],
        "has weights that its network leaves unused": loading["unexpected_keys"],
        "has weights of other shapes than its network's": misshapen,
    }
    for fault, keys in faults.items():
        if found := sorted(key for key in keys if not UNUSED_WEIGHT.search(key)):
            raise _refusal(
                name,
                f"{fault}: {listing(found, most=3)}. Its config.json does not describe its weights. Save it "
                "again with save_pretrained, or compute .h5 files of embeddings with its makers' code.",
            )
    network = getattr(network, "vision_model", network)
    if getattr(network, "main_input_name", "pixel_values") != "pixel_values":
        raise _refusal(name, f"does not read images. Choose a model such as {DEFAULT_ENCODER}.")
    return network.float(), scaling


def _embed(network: Any, scaling: Scaling, exact: bool, tiles: list[np.ndarray]) -> np.ndarray:
    import torch

    # A ViT is tied to the size that it was built for; DINOv2 adapts its positions to any.
    built_for = (
        TILE_PIXELS if "dino" in network.config.model_type else getattr(network.config, "image_size", None)
    )
    side = scaling.get("side") or built_for or TILE_PIXELS
    resized = [Image.fromarray(tile).resize((side, side), Image.Resampling.BICUBIC) for tile in tiles]
    pixels = (np.array(resized, dtype=np.float32) / 255 - scaling["image_mean"]) / scaling["image_std"]
    inputs = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(next(network.parameters()))
    with torch.inference_mode():
        output = network(pixel_values=inputs.flip(1) if scaling.get("bgr") else inputs)
    names = " ".join(name for name, _ in network.named_parameters())
    # ViT's dense pooler is a head that checkpoints seldom train.
    if exact and output.get("pooler_output") is not None and "pooler.dense" not in names:
        return output.pooler_output.flatten(1).float().cpu().numpy()
    states = output.last_hidden_state.float()
    if states.ndim == 4:
        return states.mean((2, 3)).cpu().numpy()
    return (
        (states[:, 0] if "cls_token" in names or "class_embedding" in names else states.mean(1)).cpu().numpy()
    )


def _ready(network: Any, scaling: Scaling, encoder: TileEncoder) -> tuple[Any, Scaling]:
    """On its device, once it has shown that a tile always gets the same numbers."""
    from prognosa.support.devices import choose_device, quickest_precision

    tile = np.random.default_rng(0).integers(256, size=(TILE_PIXELS, TILE_PIXELS, 3), dtype=np.uint8)
    try:
        first, second = _embed(network.eval(), scaling, encoder.exact, [tile, tile])
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise _refusal(encoder.name, f"cannot embed a tile: {str(error).strip().splitlines()[:1]}") from error
    if not np.linalg.norm(first - second) <= 1e-3 * np.linalg.norm(first):
        raise _refusal(
            encoder.name,
            "gives one tile different numbers at each call, as with random masking of patches. "
            "Train again, with an encoder that does not.",
        )
    device = choose_device(encoder.device)
    return network.to(device, quickest_precision(device)), scaling


@dataclass(frozen=True)
class TileEncoder:
    """`revision` pins the weights: a commit on Hugging Face, or a digest of the folder.

    An encoder from a folder is `carried` whole, since the folder will not be on other machines. Those in
    models of format 1 are not `exact`: they ignore the makers' pooling, and all scaling but mean and spread.
    """

    name: str
    revision: str
    carried: dict[str, Any] | None = None
    device: str = "auto"
    exact: bool = False

    @staticmethod
    def named(name: str | None, device: str = "auto") -> TileEncoder:
        name = name or DEFAULT_ENCODER
        if (folder := Path(name)).is_dir():
            digest = digest_of(file for each in FILES for file in sorted(folder.glob(each)))
            return _from_folder(folder, digest, device)
        return TileEncoder(name, _download(name, None).name, device=device, exact=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    @cached_property
    def _loaded(self) -> tuple[Any, Scaling]:
        if self.carried is None:
            return _published(self)
        from prognosa.imaging.weights import load_weights

        transformers = require("transformers", extra="imaging")
        config = transformers.AutoConfig.for_model(**self.carried["config"])
        network = transformers.AutoModel.from_config(config, trust_remote_code=False).float()
        if not network.state_dict().keys() & self.carried["weights"].keys():
            network = getattr(network, "vision_model", network)
        load_weights(network, self.carried["weights"])
        return _ready(network, self.carried["scaling"], self)

    def embed(self, tiles: list[np.ndarray]) -> np.ndarray:
        """(tiles, width) for RGB tiles of any size: the makers' pooled output, or else the class token."""
        return _embed(*self._loaded, self.exact, tiles)


@cache
def _published(encoder: TileEncoder) -> tuple[Any, Scaling]:
    return _ready(*_load(_download(encoder.name, encoder.revision), encoder.name, encoder.exact), encoder)


@cache
def _from_folder(folder: Path, digest: str, device: str) -> TileEncoder:
    network, scaling = _load(folder, folder.name, exact=True)
    from prognosa.imaging.weights import weights_of

    config = json.loads(network.config.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    carried = {"config": config, "weights": weights_of(network), "scaling": scaling}
    return TileEncoder(folder.name, digest, carried, device, exact=True)
