"""Images that cannot support a forecast give none, and the row says why."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import prognosa
from benchmarks.large_images import whole_scan, write_slide
from prognosa import InputError
from prognosa.cohort.modality import ImageFile
from prognosa.imaging.ct import outline, read_ct
from prognosa.imaging.encoder import TileEncoder
from prognosa.imaging.reader import ImageReader
from prognosa.imaging.scans import read_scan, write_volume
from prognosa.imaging.simulation import simulate_scan, simulate_tile, write_ct_cohort
from prognosa.imaging.unet.passes import Refiner
from prognosa.imaging.unet.plan import Example, make_plan
from prognosa.imaging.unet.segmenter import Outline, Segmenter

TARGETS = '[outcome]\nfile = "m.csv"\ntime = "months"\nunit = "months"\nevent = "event"\nevent_value = 1\n'
TARGETS += '[label]\nfile = "m.csv"\ncolumn = "label"\n'


def cohort_of(folder, images, kind="histology", options="", **columns):
    count = len(images)
    table = {"patient_id": [f"P{at:02}" for at in range(count)], "image": images, "event": 1}
    table |= {
        "months": 40 - 20 * (np.arange(count) % 2) + np.arange(count) / 9,
        "label": np.resize([*"ab"], count),
    }
    folder.mkdir(exist_ok=True)
    pd.DataFrame(table | columns).to_csv(folder / "m.csv", index=False)
    name = "ct" if kind == "ct" else "slide"
    toml = f'{TARGETS}[[modality]]\nname = "{name}"\nkind = "{kind}"\nfile = "m.csv"\n{options}'
    (folder / "cohort.toml").write_text(toml)
    return prognosa.read_cohort(folder)


def assert_blank(row, reason):
    assert row.drop(["patient_id", "cautions"]).isna().all(), row
    assert reason in row.cautions and "whole training cohort" not in row.cautions


def test_a_whole_chest_without_a_point_gets_a_blank_row_from_a_model_of_format_1(cli, saved, tmp_path):
    scan, _ = whole_scan((41, 130, 97), (2.5, 1.5, 1.5), (12, 100, 30))
    write_volume(scan, tmp_path / "chest.nii")
    cohort = cohort_of(tmp_path, ["chest.nii"] * 2, "ct", point=[None, "voxel 30 100 12"])
    run = cli("predict", saved / "model", tmp_path, "--months", "12", "--out", tmp_path / "f.csv")
    assert run.status == 0 and "chest.nii" in run.err
    model = prognosa.load(saved / "model")
    for table in (pd.read_csv(tmp_path / "f.csv"), model.predict(cohort).to_frame([12])):
        assert_blank(table.iloc[0], "Give a point in the tumour")
        assert 0 < table.survival_12[1] < 1 and "chest" not in table.cautions[0]
    assert np.isnan(model.predict(cohort, survived=6).survival([3, 12])).tolist() == [[True] * 2, [False] * 2]
    assert prognosa.explain(model, cohort, months=12).cohort.ids.tolist() == ["P01"]
    toml = write_ct_cohort(tmp_path / "study", 40, segmenter=saved / "segmenter") / "cohort.toml"
    toml.write_text(toml.read_text().replace("[[modality]]", "[[modality]]\nburden = 0.1"))
    advice = prognosa.advise(prognosa.train(prognosa.read_cohort(toml)), cohort)
    assert (
        "Give a point" in advice.reason[0]
        and advice.iloc[0].drop(["patient_id", "reason", "cautions"]).isna().all()
    )


@pytest.fixture(params=["format 1", "today"])
def outlining(request, segmenter, monkeypatch, tmp_path):
    """Read a scan as if the network had drawn this outline around this point."""
    if request.param == "today":
        scans = (simulate_scan(np.random.default_rng(seed), 8 + seed) for seed in range(8))
        plan = make_plan("ct", [Example(scan.voxels, mask, scan.spacing) for scan, mask in scans])
        segmenter = replace(segmenter, plan=plan)

    def read(scan, mask, point, **facts):
        monkeypatch.setattr(Segmenter, "outline_scan", lambda *_: Outline(mask, 2, **facts))
        write_volume(scan, tmp_path / "scan.nii")
        return read_ct(ImageFile(tmp_path / "scan.nii", point=point), segmenter, [])

    return read


def test_an_outline_unlike_the_training_tumours_is_refused(outlining, lesion):
    scan, truth = lesion
    middle = "voxel 16 16 12"
    assert outlining(scan, truth, middle).measurements["volume_mm3"] > 4000
    cavity = truth & (np.linalg.norm(np.indices(truth.shape).T - [12, 16, 16], axis=-1).T > 3.5)
    assert outlining(scan, cavity, middle).outlined is not None
    with pytest.raises(InputError, match=r"density of fat.*column, row, slice"):
        outlining(scan.holding(np.where(np.indices(truth.shape)[0] > 3, -100, -1000)), truth, middle)
    with pytest.raises(InputError, match="mm from the point"):
        outlining(scan, truth, "voxel 3 28 12")
    with pytest.raises(InputError, match="its volume is"):
        outlining(replace(scan, steps=8 * scan.steps), truth, middle)


@pytest.mark.parametrize("outlining", ["today"], indirect=True)
def test_an_outline_that_leaves_the_view_is_an_organ_only_with_little_lung_around(outlining, lesion):
    scan, truth = lesion
    assert outlining(scan, truth, "voxel 16 16 12", cut_short=True).outlined is not None
    buried = scan.holding(np.where(np.indices(truth.shape)[2] < 23, 40, -900))
    assert outlining(buried, truth, "voxel 16 16 12").outlined is not None
    with pytest.raises(InputError, match=r"heart or liver.*large tumour a box"):
        outlining(buried, truth, "voxel 16 16 12", cut_short=True)


class Gullible(torch.nn.Module):
    """Outlines what is solid and, whatever lies there, a ball around the point."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(20.0))

    def forward(self, inputs):
        return self.gain * (((inputs[:, :1] > 0.5) | (inputs[:, 3:4] > 2.6)).to(inputs) - 0.5)


def test_an_outline_that_only_follows_the_point_is_refused(monkeypatch, tmp_path):
    scans = [simulate_scan(np.random.default_rng(seed), 8 + seed) for seed in range(8)]
    examples = [Example(scan.voxels, mask, scan.spacing) for scan, mask in scans]
    plan = replace(make_plan("ct", examples), limits={"lung": (None, None)})
    monkeypatch.setattr(Segmenter, "refiner", property(lambda own: Refiner(Gullible(), own.plan)))
    trusting, (scan, truth) = Segmenter(plan, {}), scans[2]
    wary = trusting.with_unaided_limit(examples)
    write_volume(scan.holding(np.where(truth, 40, -820)), tmp_path / "scan.nii")
    in_tumour, in_lung = (ImageFile(tmp_path / "scan.nii", point=f"voxel {at} {at} 12") for at in (16, 5))
    assert read_ct(in_lung, trusting, []).outlined is not None
    assert read_ct(in_tumour, wary, []).outlined is not None
    with pytest.raises(InputError, match="no point to lead it, the segmenter gives it a 0% chance"):
        read_ct(in_lung, wary, [])


def test_a_box_limits_the_outline_only_where_it_has_sides_and_says_if_it_cuts_much(segmenter, lesion):
    scan, truth = lesion

    def outlined(box, point=None):
        notes = []
        return outline(scan, ImageFile(None, point=point, box=box), segmenter, notes).mask.sum(), notes

    for box in ("voxel 3 3 2 29 29 22", "voxel 3 3 12 29 29 12"):
        assert outlined(box) == (pytest.approx(truth.sum(), rel=0.3), [])
    assert "outside the box" in outlined("voxel 13 13 10 19 19 14")[1][0].caution
    with pytest.raises(InputError, match="lies outside the box"):
        outlined("voxel 0 0 0 8 8 8", "voxel 16 16 12")


def test_a_real_chest_is_refused_unaided_or_with_row_and_column_swapped(formats, segmenter):
    for point, message in ((None, "Give a point"), ("voxel 149 88 48", "Check the point")):
        with pytest.raises(InputError, match=message):
            read_ct(ImageFile(formats / "chest/scan.nii.gz", point=point), segmenter, [])


def test_a_mask_of_an_organ_gives_no_forecast(saved, tmp_path):
    scan = read_scan(saved / "scan.nii.gz")
    write_volume(scan := replace(scan, steps=1.5 * scan.steps), tmp_path / "scan.nii")
    write_volume(scan.holding(scan.voxels < -600), tmp_path / "lung.nii")
    cohort = cohort_of(tmp_path, ["scan.nii"] * 2, "ct", mask="lung.nii")
    assert_blank(prognosa.load(saved / "model").predict(cohort).to_frame([12]).iloc[0], "not an organ")


def test_a_slide_without_a_scale_is_found_by_check_and_gets_a_blank_row(cli, encoder_folder, tmp_path):
    rng, names = np.random.default_rng(0), [f"{at}.png" for at in range(12)]
    for at, name in enumerate(names):
        Image.fromarray(simulate_tile(rng, 32)[0] // (1 + at % 2)).save(tmp_path / name)
    model = prognosa.train(cohort_of(tmp_path, names, options=f'encoder = "{encoder_folder}"'))
    assert cli("check", tmp_path).status == 0
    write_slide(tmp_path / "slide.tif", 2560, None, tissue_radius=0.1)
    table = model.predict(cohort_of(tmp_path, ["slide.tif", "0.png"])).to_frame([12])
    assert_blank(table.iloc[0], "microns_per_pixel under this modality in cohort.toml")
    assert table.label[1] == "a"
    run = cli("check", tmp_path)
    assert run.status == 2 and "P00" in run.err and "microns_per_pixel" in run.err and "--" not in run.err


def test_a_mask_selects_a_slides_tiles_but_not_for_a_model_of_format_1(encoder_folder, tmp_path):
    write_slide(tmp_path / "slide.tif", 2560, 0.5, tissue_radius=0.21)
    mask = np.zeros((256, 256), dtype=bool)
    mask[112:135, 90:157] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    file = ImageFile(tmp_path / "slide.tif", tmp_path / "mask.png")
    old = ImageReader("histology", encoder=TileEncoder.named(str(encoder_folder)))
    tiles = replace(old, in_tumour=True).read_one([file]).readings[0].tiles
    assert tiles[:, :2].tolist() == [[1120, 896], [1120, 1120], [1120, 1344]]
    assert len(old.read_one([file]).embeddings) > 20


def bags(folder, seed, count=24, width=48, name=None, tiles=6):
    """`seed` stands for the encoder: it sets the common mean, and how slides vary."""
    encoder, rng = np.random.default_rng(seed), np.random.default_rng(count)
    mean, mixing = encoder.normal(size=width), encoder.normal(size=(3, width))
    folder.mkdir(exist_ok=True)
    for at in range(count):
        with h5py.File(folder / f"{at}.h5", "w") as file:
            slide = mean + 0.4 * (rng.normal(size=3) + np.array([2 * (at % 2), 0, 0])) @ mixing
            file["features"] = slide + rng.normal(size=(tiles, width))
            file["coords"] = 256 * np.column_stack(np.divmod(np.arange(tiles), 2))
            file["coords"].attrs.update(level0_width=256 * tiles // 2, level0_height=512)
            file["features"].attrs.update({"encoder": name} if name else {})
    return [folder / f"{at}.h5" for at in range(count)]


def test_embeddings_of_the_same_width_from_another_encoder_are_refused(tmp_path):
    prognosa.train(cohort_of(tmp_path, bags(tmp_path / "a", 0, 70, name="uni"))).save(tmp_path / "model")
    model, own, other = prognosa.load(tmp_path / "model"), bags(tmp_path / "b", 0), bags(tmp_path / "c", 1)
    for foreign in (other, other[:2]):
        with pytest.raises(InputError, match="another encoder"):
            model.predict(cohort_of(tmp_path, foreign))
    renamed = bags(tmp_path / "d", 0, 1, name="conch")
    table = model.predict(cohort_of(tmp_path, [*own, other[0], *renamed])).to_frame([12])
    assert table.risk[:24].notna().all()
    assert_blank(table.iloc[24], "another encoder")
    assert_blank(table.iloc[25], 'from the encoder "conch"')


def test_a_slide_that_lacks_what_varies_in_others_is_not_foreign(tmp_path):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=24)
    for at in range(120):
        np.save(tmp_path / f"{at}.npy", rng.normal(size=(60, 24)) + (rng.random((60, 1)) < at / 120) * signal)
    cohort = cohort_of(tmp_path, [f"{at}.npy" for at in range(120)])
    model = prognosa.train(cohort.take(np.arange(1, 120, 3)))
    assert model.predict(cohort).present.all() and model.predict(cohort.take([0])).present.all()


def test_real_embeddings_pass_from_another_cancer_but_not_with_their_columns_shuffled(data, tmp_path):
    bladder, lung = (sorted((data / "tcga_rich" / name / "slides").glob("*.h5")) for name in ("blca", "luad"))
    model = prognosa.train(cohort_of(tmp_path, bladder[::4]))
    assert model.predict(cohort_of(tmp_path, lung[::15])).present.all()
    for at, path in enumerate(bladder[1:20:4]):
        with h5py.File(path) as file:
            np.save(tmp_path / f"{at}.npy", file["features"][()][:, ::-1])
    with pytest.raises(InputError, match="another encoder"):
        model.predict(cohort_of(tmp_path, [f"{at}.npy" for at in range(5)]))


def test_clams_pytorch_files_are_read_as_tensors_only(tmp_path):
    reader, values = ImageReader("histology"), torch.randn(5, 8)
    torch.save(values, tmp_path / "s.pt")
    np.testing.assert_array_equal(reader.read_one([ImageFile(tmp_path / "s.pt")]).embeddings, values)
    torch.save(pd.DataFrame(values.numpy()), tmp_path / "s.pt")
    with pytest.raises(InputError, match="not a PyTorch file of one tensor"):
        reader.read_one([ImageFile(tmp_path / "s.pt")])


def test_a_mask_selects_embeddings_by_their_coords_or_is_refused(tmp_path):
    (path,) = bags(tmp_path, 0, 1)
    Image.fromarray(np.array([[0, 0, 1], [0, 1, 0]], bool).repeat(9, 0).repeat(9, 1)).save(tmp_path / "m.png")
    reader = ImageReader("histology", in_tumour=True)
    tiles = reader.read_one([ImageFile(path, tmp_path / "m.png")]).readings[0].tiles
    assert tiles.tolist() == [[256, 256, 256, 256], [0, 512, 256, 256]]
    with h5py.File(path, "a") as file:
        del file["coords"]
    with pytest.raises(InputError, match="cannot select them"):
        reader.read_one([ImageFile(path, tmp_path / "m.png")])


@pytest.mark.parametrize(("model", "settings"), [("bayes", {}), ("mlp", {"epochs": 30, "members": 1})])
def test_the_heat_map_and_the_table_find_a_planted_tile(tmp_path, model, settings):
    paths = bags(tmp_path / "a", 0, 40)
    trained = prognosa.train(cohort_of(tmp_path, paths), model, settings=settings)
    means = [
        np.mean([h5py.File(path)["features"][()] for path in paths[at::2]], axis=(0, 1)) for at in (0, 1)
    ]
    with h5py.File(paths[0], "a") as file:
        file["features"][4] = means[1] + 2 * (means[1] - means[0])
    explained = prognosa.explain(trained, cohort_of(tmp_path, paths[:2]), months=30)
    explained.report(tmp_path / "why", "P00")
    tiles = pd.read_csv(tmp_path / "why/tiles.csv")
    assert len(tiles) == 6 and tiles.loc[tiles.score.idxmax(), ["x", "y", "width"]].tolist() == [512, 0, 256]
    picture = np.asarray(Image.open(tmp_path / "why/heat_maps/P00.png")).astype(int)
    redness = picture[200::533, 200::533, 0] - picture[200::533, 200::533, 2]
    assert redness.shape == (2, 3) and redness.argmax() == 2
    assert len(explained.tiles()) == 12 and "Red tiles" in (tmp_path / "why/report.html").read_text()


def test_large_bags_are_read_once_and_clustered_only_for_networks(tmp_path, monkeypatch):
    from prognosa.imaging import histology, patient, reader

    monkeypatch.setenv("PROGNOSA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(reader, "LEAST_CACHED_BYTES", 0)
    monkeypatch.setattr(patient, "_bag", None)
    read, names = histology.read_embeddings, []
    monkeypatch.setattr(histology, "read_embeddings", lambda path: names.append(path.name) or read(path))
    cohort = cohort_of(tmp_path, paths := bags(tmp_path / "a", 0, 12))
    with prognosa.workers(jobs=1):
        model = prognosa.train(cohort)
        before = model.predict(cohort).risk
        shutil.copy(paths[1], paths[0])
        assert model.predict(cohort).risk[0] == pytest.approx(before[1]) and len(names) == 13


def test_the_cache_drops_what_has_gone_longest_unused(ct_cohort, tmp_path, monkeypatch):
    monkeypatch.setenv("PROGNOSA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PROGNOSA_CACHE_GB", "0.001")
    prognosa.train(prognosa.read_cohort(ct_cohort))
    assert 0.5e6 < sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*.*")) <= 1e6


def test_stains_are_normalised_as_torchstain_does_and_bring_laboratories_together(
    data, encoder_folder, tmp_path
):
    import torchstain

    from prognosa.imaging.stains import stain_correction
    from prognosa.imaging.tiles import read_tile

    tile = read_tile(data / "imaging/lc25000/images/lungaca1.jpeg")
    theirs = torchstain.normalizers.MacenkoNormalizer(backend="numpy").normalize(tile)[0]
    assert np.abs(stain_correction([tile], tmp_path, [])(tile).astype(int) - theirs).max() <= 1
    eosin, notes = (240 * np.exp(-np.linspace(0, 2, 900)[:, None, None] * [0.3, 1, 0.4])).astype(np.uint8), []
    assert np.array_equal(stain_correction([eosin], tmp_path, notes)(eosin), eosin) and notes[0].caution
    faded = (240 * (tile / 240) ** 0.6).astype(np.uint8)
    gaps = []
    for normalised in (False, True):
        reader = ImageReader(
            "histology", encoder=TileEncoder.named(str(encoder_folder)), normalise_stains=normalised
        )
        found = []
        for pixels in (tile, faded):
            Image.fromarray(pixels).save(tmp_path / "tile.png")
            found.append(reader.read_one([ImageFile(tmp_path / "tile.png")]).embeddings)
        gaps.append(np.linalg.norm(found[0] - found[1]))
    assert gaps[1] < gaps[0] / 3


def test_the_api_leaves_a_foreign_patient_blank(tmp_path):
    from fastapi.testclient import TestClient

    from prognosa.web.app import create_app

    model = prognosa.train(cohort_of(tmp_path, bags(tmp_path / "a", 0, 70)))
    paths = [*bags(tmp_path / "b", 0, 5), *bags(tmp_path / "c", 1, 1)]
    with TestClient(create_app(model), base_url="http://localhost") as client:
        read = (client.post("/api/read/slide", files={"file": ("s.h5", path.read_bytes())}) for path in paths)
        patients = [{"slide": answer.json()["values"]} for answer in read]
        rows = client.post("/api/predict", json={"patients": patients, "months": [12]}).json()["patients"]
    assert rows[0]["risk_group"]
    assert_blank(pd.Series(rows[-1]), "another encoder")
