"""Telling stained tissue from glass and from a pathologist's pen."""

import numpy as np
from PIL import Image

# Stain has colour; glass, shadow and a scanner's black margin have none.
LEAST_CHROMA = 12
DARKEST_TISSUE = 40
DARKEST_GLASS = 180
# Haematoxylin and eosin lie between hues of about 250 and 350 degrees. Blood and DAB are paler than red ink,
# and a counterstain is paler than blue ink. Each entry is a range of hues, and ink's least saturation.
INKS = {"green": (70, 200, 0.15), "blue": (200, 243, 0.45), "red": (350, 372, 0.7), "orange": (12, 70, 0.75)}
# Black ink that lets some light through has a little colour: its greatest brightness and chroma.
BLACK_INK = (90, 30)
# A nucleus can have the colour of ink, but not the length of a mark.
SHORTEST_MARK_MICRONS = 200.0
SHORTEST_MARK_PIXELS = 64
FRINGE_PIXELS = 8


def _brightness_and_chroma(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    red, green, blue = np.moveaxis(pixels, -1, 0)
    brightest = np.maximum(np.maximum(red, green), blue)
    return brightest, brightest - np.minimum(np.minimum(red, green), blue)


def ink_in(pixels: np.ndarray, microns_per_pixel: float | None = None) -> np.ndarray:
    """Green, blue, red, orange and black pen marks, with their pale edges. Violet looks like stain."""
    from scipy import ndimage

    brightness, chroma = _brightness_and_chroma(pixels)
    hue, saturation, _ = map(np.asarray, Image.fromarray(pixels).convert("HSV").split())
    degrees = np.arange(256) * 360 / 255
    least = np.full(256, 256, dtype=np.int16)
    for low, high, pale in INKS.values():
        least[(degrees - low) % 360 < high - low] = pale * 255
    needed = least[hue]
    black = (brightness < BLACK_INK[0]) & (chroma < BLACK_INK[1])
    inky = (saturation >= needed) & (chroma >= LEAST_CHROMA) | black
    # Averaged over five pixels, nuclei that touch do not join into a line, but a thin stroke survives.
    marks, _ = ndimage.label(inky & (ndimage.uniform_filter(inky * np.uint8(255), 5) > 96))
    shortest = SHORTEST_MARK_MICRONS / microns_per_pixel if microns_per_pixel else SHORTEST_MARK_PIXELS
    long = [max(part.stop - part.start for part in box) >= shortest for box in ndimage.find_objects(marks)]
    if not any(long):
        return np.zeros(hue.shape, dtype=bool)
    found = np.array([False, *long])[marks]
    return ndimage.binary_dilation(found, iterations=FRINGE_PIXELS, mask=black | (needed < 256)) & (
        chroma >= LEAST_CHROMA
    )


def stained(pixels: np.ndarray) -> np.ndarray:
    brightness, chroma = _brightness_and_chroma(pixels)
    return (chroma >= LEAST_CHROMA) & (brightness >= DARKEST_TISSUE)


def tinted_glass(overview: np.ndarray) -> np.ndarray:
    """A yellowed mount or a scanner's cast, known by the even, pale colour of most of a slide's rim."""
    rim = np.concatenate([overview[0], overview[-1], overview[:, 0], overview[:, -1]])
    red, green, blue = glass = np.median(rim, axis=0).astype(np.int16)
    even = (np.abs(rim - glass).max(axis=1) < LEAST_CHROMA).mean() > 0.5
    # Eosin and haematoxylin both take most from green.
    if not even or np.ptp(glass) < LEAST_CHROMA / 2 or glass.min() < DARKEST_GLASS or green < min(red, blue):
        return np.zeros(overview.shape[:2], dtype=bool)
    return np.asarray(np.abs(overview - glass).max(axis=2) < LEAST_CHROMA)


def tissue_in(pixels: np.ndarray, microns_per_pixel: float | None = None) -> np.ndarray:
    return stained(pixels) & ~ink_in(pixels, microns_per_pixel)
