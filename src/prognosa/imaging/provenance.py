"""Whether embeddings come from the same encoder as others of their width.

One encoder's slides lie near a few directions: their common mean, and the main ways in which they vary.
Another encoder's numbers mean other things, so they fall near those directions only by chance.
The limits were set on HIPT's embeddings of five cancers, which share unusually little.
"""

import numpy as np

# In the median column. Slides from other hospitals than the only training one lay within this.
MOST_DEVIATIONS = 3.5
LEAST_NORM = 1 / 3
# Directions that hold less than this of the training slides could be noise, and tell nothing.
LEAST_STRUCTURE = 0.5
# What lies outside those directions, as a multiple of the training slides'.
USUAL_REST = (0.2, 1.5)
FULL_RANK = 8
BATCH = 5


def from_another_encoder(
    values: np.ndarray, centre: np.ndarray, spread: np.ndarray, loadings: np.ndarray
) -> np.ndarray:
    """Which patients' mean embeddings are foreign. `loadings` are the standardised training factors.

    Without any, a distant patient may be of a rare subtype, and only the direction counts.
    """
    width, trusted = len(centre), loadings.shape[1] >= FULL_RANK
    spread = np.maximum(spread, np.median(spread) / 4)
    scaled, mean, loadings = values / spread, centre / spread, loadings[:, : width // 8]
    far = (np.median(np.abs(scaled - mean), axis=1) > MOST_DEVIATIONS) & (loadings.size > 0)
    # A number added to every column, as after a ReLU, is common to many encoders.
    offset = 1 / spread / np.linalg.norm(1 / spread)
    scaled, mean = scaled - np.outer(scaled @ offset, offset), mean - (mean @ offset) * offset
    loadings = loadings - np.outer(offset, offset @ loadings)
    usual = mean @ mean + width
    structure = (mean @ mean + np.sum(loadings**2)) / usual
    chance = (1 + loadings.shape[1]) / width
    least = max(2.2 * chance, 0.1) if trusted else max(2 * chance, 0.04) / (1 if len(values) >= BATCH else 2)
    if structure < max(LEAST_STRUCTURE, 2 * least):
        return far
    squares = np.sum(scaled**2, axis=1)
    basis = np.linalg.qr(np.column_stack([mean, loadings]))[0]
    shares = np.sum((scaled @ basis) ** 2, axis=1) / np.maximum(squares, 1e-30)
    odd = (squares < LEAST_NORM**2 * usual) & (mean @ mean > width / 4)
    if np.median(shares) < least:
        odd |= shares < 2 * least
    else:
        # Where the others fit poorly too, as from another cancer, a low share is no evidence.
        odd |= (shares < least) & (np.quantile(shares, 0.75) >= (0.4 if trusted else 0.7))
    # A slide may lie at zero in those directions, if in the others it varies as the training slides did.
    rest = squares * (1 - shares) / (usual * max(1 - structure, 1e-6))
    return far | (odd & ((rest < USUAL_REST[0]) | (rest > USUAL_REST[1])))
