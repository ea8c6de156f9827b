"""`--image-shape`: reading pixels, the image VAE, its run folder and its picture."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from dicd_cli import (
    InputError,
    discover,
    effect,
    evaluate_on_data,
    load_run,
    plot,
    read_table,
    root_cause,
    score,
)
from dicd_cli.graph.graph import named_latents
from dicd_cli.learners import contract
from dicd_cli.learners.latent.images import training
from dicd_cli.model.images import ImageModel

SHAPE = (7, 9)
PIXELS = [f"px{place}" for place in range(63)]


def blobs(rows):
    """A spot of light, with its place and size. One pixel is constant, and one is a copy."""
    rng, (y, x) = np.random.default_rng(0), np.indices(SHAPE)
    down, across, size = rng.uniform([1, 1, 1], [5, 7, 2], (rows, 3)).T[..., None, None]
    images = np.exp(-((y - down) ** 2 + (x - across) ** 2) / (2 * size**2))
    images += rng.normal(0, 0.02, images.shape)
    table = pd.DataFrame(255 * images.reshape(rows, -1), columns=PIXELS)
    return table.assign(px0=0.0, px62=table.px61, across=across.ravel())


TABLE = blobs(200)


def fit(table=TABLE, stages=2, **arguments):
    """Ten steps a stage."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "STEPS", (10, 10))
        patch.setattr(training, "STAGES", stages)
        patch.setattr(training, "_FIRST_MASK_STAGE", 0)
        patch.setattr(training, "_FREEZING_STAGES", (stages // 2,))
        usual = {"model": "latent", "image_shape": SHAPE, "latents": "5,2", "device": "cpu"}
        return discover(table, **usual | arguments)


def codes(result):
    return [each.code for each in result.note_records]


@pytest.fixture(scope="module")
def result():
    return fit(stages=30)


@pytest.fixture(scope="module")
def short():
    return fit(stages=6)


def test_the_graph_is_a_hierarchy_over_all_pixels(result, check_condition_1):
    assert result.graph.nodes == (*PIXELS, *named_latents(result.graph))
    assert list(map(len, result.report["fit"]["layers"])) == [5, 2]
    check_condition_1(result.graph)
    assert all(edge.weight and 0 < edge.strength <= 1 for edge in result.graph.edges)
    assert "px0" in result.report["fit"]["unplaced"] and len(result.graph.edges) < 2 * len(PIXELS)
    assert codes(result) == ["left-out", "latent-layers", "pixel-edges"] and result.converged


def test_the_top_layer_holds_the_place_of_the_spot(result):
    explained = result.report["fit"]["image"]["explained"]
    assert explained[0] > 0.7 and explained[1] > 0.5


def test_a_weight_has_the_sign_of_what_the_picture_shows(result):
    model = result._image
    rises = model.traversals()[:, :, [1, -2]].mean(1).reshape(len(model.latents), 2, -1)
    agree = [
        np.diff(rises[model.latents.index(x.source), :, PIXELS.index(x.target)])[0] * x.weight > 0
        for x in result.graph.edges
        if x.target in PIXELS
    ]
    assert np.mean(agree) > 0.8


def test_a_run_folder_gives_back_the_model_and_its_scores(result, tmp_path):
    result.save(tmp_path)
    loaded = load_run(tmp_path)
    assert (loaded.graph, loaded.report) == (result.graph, result.report)
    assert loaded.model is None and loaded.files() == result.files()
    scores = loaded._image.scores(TABLE[PIXELS].to_numpy())
    assert scores == pytest.approx(result.latent_scores.to_numpy(), abs=1e-4)
    assert scores.std(0) == pytest.approx(1, abs=1e-4)
    with pytest.raises(InputError, match="no mechanism for each pixel"):
        root_cause(tmp_path, TABLE)
    with pytest.raises(InputError, match="no pixel causes another"):
        effect(tmp_path, TABLE, cause="px30", on="px31")


def test_scores_fill_gaps_from_the_other_pixels(result):
    cells = TABLE[PIXELS].mask(np.random.default_rng(0).random((len(TABLE), 63)) < 0.2)
    cells.iloc[0] = np.nan
    errors = result._image.scores(cells.to_numpy()) - result.latent_scores.to_numpy()
    assert np.isnan(errors[0]).all() and errors[1:].std() < 0.2
    assert result._image.scores(np.empty((0, 63))).shape == (0, 7)


def test_a_damaged_model_is_refused(result):
    for data in (
        b"",
        result._image.to_bytes()[:-99],
        replace(result._image, shape=(2, 2)).to_bytes(),
    ):
        with pytest.raises(InputError, match="Cannot read it"):
            ImageModel.from_bytes(data, "it")


def test_the_model_imports_no_torch():
    program = "import sys, dicd_cli.model.images; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_picture_has_a_grid_for_each_latent(result):
    svg = plot(result).decode()
    assert svg.count("<image") == 7 and svg.index("Layer 2, the top") < svg.index("Layer 1")
    page = plot(result, format="html").decode()
    assert page.count("<image") == 7 and "img-src data:" in page
    assert plot(result, format="pdf").startswith(b"%PDF")
    assert b"->" in plot(result, format="dot")
    assert plot(result, image_shape=SHAPE) == plot(result)
    assert b"Overview" in plot(result.graph, image_shape=SHAPE)


def test_images_on_another_scale_get_a_warning(result):
    pixels = TABLE[list(result.report["columns"])]
    assert not score(result, pixels[:5]).warnings
    for other in (
        pixels / 255,
        pixels * 257,
        pixels.max(axis=None) + pixels.min(axis=None) - pixels,
    ):
        assert "need the run's scale" in score(result, other).warnings[0]


def test_a_run_scores_other_images_and_is_not_tested_against_them(result):
    found = score(result, TABLE[:3]).table
    assert found.iloc[:, 2:].to_numpy() == pytest.approx(
        result.latent_scores[:3].to_numpy(), abs=1e-4
    )
    with pytest.raises(InputError, match="only summarises its decoder"):
        evaluate_on_data(result, TABLE)


def test_units_column_order_and_other_columns_change_nothing(short):
    table = (TABLE[PIXELS[::-1]] / 256 - 4).assign(site=["a", "b"] * 100, name="x")
    other = fit(table, stages=6, env_col="site")
    assert other.latent_scores.to_numpy() == pytest.approx(short.latent_scores.to_numpy(), abs=1e-3)
    weights = {(x.source, x.target): x.weight for x in other.graph.edges}
    assert weights == pytest.approx(
        {(x.source, x.target): x.weight / 256 ** (x.target in PIXELS) for x in short.graph.edges},
        rel=0.01,
    )


def test_gaps_are_kept_or_dropped():
    table = TABLE.assign(px30=TABLE.px30.mask(TABLE.index < 20))
    kept, dropped = fit(table, stages=6), fit(table, stages=6, missing="drop")
    assert "gaps" in codes(kept) and kept.latent_scores.notna().all(axis=None)
    assert dropped.report["rows_dropped"] == 20


def test_latents_that_stand_in_for_one_another_are_not_all_cut(check_condition_1):
    two = TABLE.iloc[[0, 1] * 30][PIXELS].reset_index(drop=True) > 100
    found = fit(two * 1, stages=20, latents="10,3")
    assert found.report["fit"]["image"]["explained"][0] > 0.9 and "unused-latents" in codes(found)
    check_condition_1(found.graph)


def test_a_recorded_block_replays_to_the_same_result(replay_blocks, monkeypatch):
    monkeypatch.setattr(training, "STEPS_IN_A_BLOCK", 1)
    monkeypatch.setattr(training, "_blocks_in_a_stage", lambda *_: 4)
    plain = fit()._image.parameters
    replay_blocks()
    assert (fit()._image.parameters == plain).all()


def test_the_callers_torch_settings_change_nothing(short):
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert fit(stages=6).graph == short.graph
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.gpu
def test_a_gpu_fits_well_and_repeats_itself():
    cuda, again = (
        discover(TABLE, model="latent", image_shape=SHAPE, device="cuda") for _ in range(2)
    )
    assert cuda.graph == again.graph and cuda.report["devices"]["fit"] == "cuda"
    assert cuda.report["fit"]["image"]["explained"][0] > 0.8


def test_a_time_limit_skips_stages_so_that_the_schedule_ends(monkeypatch, check_condition_1):
    seen = []
    monkeypatch.setattr(contract, "monotonic", lambda: len(seen))
    found = fit(stages=30, time_limit=8, progress=seen.append)
    assert not found.converged and "time-limit" in codes(found) and found.graph.edges
    assert 50 <= found.report["fit"]["image"]["steps"] <= 80
    check_condition_1(found.graph)


def test_a_shape_that_is_turned_round_gets_a_warning_and_no_time_an_empty_graph():
    found = fit(image_shape="9x7", time_limit=1e-9)
    assert found.note_records[1].flag == ("--image-shape", "7x9") and not found.graph.edges
    assert plot(found, format="dot")


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (TABLE, {"image_shape": "8x8"}, "has 64 pixels, but the table has 63"),
        (TABLE, {"image_shape": "8"}, "Give the height and the width"),
        (TABLE, {"image_shape": "65x64"}, "Scale the images down"),
        (TABLE, {"latents": 32}, "Use 31 or fewer"),
        (TABLE[:20], {}, "needs 50 images"),
        (TABLE * 0, {}, "all the same"),
        (TABLE.assign(px3="dark"), {}, "takes 'px3' for pixels"),
        (TABLE.join(TABLE[PIXELS].add_prefix("red_")), {}, "takes one channel"),
        (TABLE, {"model": "linear", "latents": None}, "use --model latent"),
        (TABLE, {"method": "published"}, "use --method refined"),
        (TABLE, {"bootstrap": 5}, "--bootstrap has no meaning with --image-shape"),
        (TABLE, {"transform": "rank"}, "--transform has no meaning"),
        (TABLE, {"site_scale": "free"}, "--site-scale has no meaning"),
        (TABLE, {"group": "all=px*"}, "--group has no meaning"),
        (TABLE, {"lags": 1}, "--lags has no meaning"),
    ],
)
def test_bad_input_is_refused(table, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(table, **arguments)


def test_a_dataset_is_refused_for_it_has_lost_pixels():
    with pytest.raises(InputError, match="give the table itself"):
        fit(read_table(TABLE[["px20", "px40"]]))


def test_the_commands_take_full_size_digits(dicd, public_data, monkeypatch):
    monkeypatch.setattr(training, "STEPS", (10, 10))
    monkeypatch.setattr(training, "STAGES", 4)
    table = pd.read_parquet(public_data / "mnist" / "mnist_28x28.parquet")
    table[:100].to_parquet("digits.parquet")
    flags = ("--model", "latent", "--image-shape", "28x28", "--latents", "4,2", "--out", "run")
    done = dicd("discover", "digits.parquet", *flags)
    assert done.exit_code == 0 and "Left out 'label': not a pixel." in done.stderr
    assert dicd("plot", "run", "--out", "digits.png").exit_code == 0
