"""How each pathway divides its attention among a patient's regions."""

import numpy as np
import pandas as pd
import torch

from prognosa.features.features import Features
from prognosa.models.neural.network import Network
from prognosa.models.neural.training import chunks
from prognosa.models.neural.views import Inputs

COLUMNS = ["patient", "pathway", "modality", "region", "share", "attention"]
ALL_PATHWAYS = "(all)"


@torch.no_grad()
def attention_table(network: Network, features: Features, device: torch.device) -> pd.DataFrame | None:
    """`patient` is a position in `features`. None if the fusion has no such attention.

    It is the first member's. Members look at different regions, so their mean would show none's pattern.
    """
    views = network.layout.views
    if not network.fusion.shows_attention or all(view.image_shape is None for view in views.values()):
        return None
    names, inputs = np.array(list(views), dtype=object), Inputs.of(features, views, device)
    everyone = torch.arange(len(inputs), device=device).expand(network.layout.settings.members, -1)
    tables, start = [], 0
    for part in chunks(network, inputs, everyone):
        encodings = network.encode(part)
        first, start = start, start + part.present.shape[1]
        shares = [(own.shares[0] * part.present[0, :, at, None]) for at, own in encodings.regions.items()]
        if not any(own.any() for own in shares):
            continue
        attention = network.fusion(encodings, None).attention[0].cpu().numpy()
        pathways = [
            pathway
            for name in names[list(encodings.pathways)]
            for pathway in views[name].token_names(features.preprocessors[name])
        ]
        pathways = pathways if len(pathways) == attention.shape[1] else [ALL_PATHWAYS]
        counts, share = [own.shape[1] for own in shares], torch.cat(shares, 1).cpu().numpy()
        patient, pathway, region = np.nonzero(np.broadcast_to(share[:, None] > 0, attention.shape))
        cells = (
            first + patient,
            np.array(pathways, dtype=object)[pathway],
            names[list(encodings.regions)].repeat(counts)[region],
            np.concatenate([np.arange(count) for count in counts])[region],
            (share / share.sum(1, keepdims=True).clip(1e-6))[patient, region],
            attention[patient, pathway, region],
        )
        tables.append(pd.DataFrame(dict(zip(COLUMNS, cells, strict=True))))
    return (
        pd.concat(tables, ignore_index=True)
        if tables
        else pd.DataFrame(columns=COLUMNS).astype({"patient": int})
    )
