import io
import shlex
from pathlib import Path

import pandas as pd
import pytest

from dicd_cli import load_graph, simulate

SAMPLES = Path(__file__).parents[2] / "sample_data"


def read(path):
    return pd.read_parquet(path) if str(path).endswith(".parquet") else pd.read_csv(path)


@pytest.mark.parametrize(("out", "truth"), [("a.csv", "t.csv"), ("new/a.parquet", "t.graphml")])
def test_the_files_hold_what_the_api_draws(dicd, out, truth):
    result = dicd("simulate", "--rows", "20,30", "--seed", 7, "--out", out, "--truth", truth)
    assert (result.exit_code, result.stdout) == (0, "")
    drawn = simulate(rows=[20, 30], seed=7)
    pd.testing.assert_frame_equal(read(out), drawn.data)
    assert set(load_graph(truth).edges) == set(drawn.graph.edges)


@pytest.mark.parametrize("truth", ["t.csv", "t.graphml", "t.dot", "t.json"])
def test_a_nonlinear_truth_is_written_and_read_without_weights(dicd, truth):
    result = dicd("simulate", "--preset", "paper-mlp", "--out", "a.parquet", "--truth", truth)
    assert "2,000 rows of 10 variables in 2 environments" in result.stderr
    drawn = simulate(preset="paper-mlp")
    pd.testing.assert_frame_equal(read("a.parquet"), drawn.data)
    assert set(load_graph(truth).edges) == set(drawn.graph.edges)
    assert dicd("evaluate", truth, "--truth", truth, "--max-shd", 0).exit_code == 0


def test_a_latent_scm_takes_its_flags_and_keeps_its_latents_out_of_the_table(dicd):
    flags = shlex.split(
        "--model latent --shape 2,2+1 --roots 2 --unrelated 1 --link tanh --noise-at before"
        " --noise-size 0.5 --uneven-noise --rows 20 --out a.parquet --truth t.json"
    )
    said = " ".join(dicd("simulate", *flags).stderr.split())
    assert "40 rows of 10 variables in 2 environments, from a graph of 6 latents and 14" in said
    noise = {"noise_at": "before", "noise_size": 0.5, "uneven_noise": True}
    drawn = simulate(
        model="latent", shape="2,2+1", roots=2, unrelated=1, link="tanh", rows=20, **noise
    )
    pd.testing.assert_frame_equal(read("a.parquet"), drawn.data)
    truth = load_graph("t.json")
    assert (truth.nodes, set(truth.edges)) == (drawn.graph.nodes, set(drawn.graph.edges))


def test_extreme_rows_get_a_warning(dicd):
    flags = ("--model", "mlp", "--mechanism", "sums", "--variables", 20, "--degree", 4)
    result = dicd("simulate", *flags, "--rows", 400, "--seed", 4, "--quiet")
    assert "warning: Squares of squares" in result.stderr


def test_stdout_gets_csv_or_parquet(dicd):
    text = dicd("simulate").stdout
    binary = dicd("simulate", "--format", "parquet").stdout_bytes
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(text)), pd.read_parquet(io.BytesIO(binary))
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--rows", "1,000"), "--rows takes whole numbers"),
        (("--rows", "1,500"), "no thousands marks"),
        (("--rows", "many"), "--rows takes whole numbers"),
        (("--out", "t.csv"), "both name"),
        (("--out", "a.csv", "--format", "parquet"), "disagrees with the suffix"),
        (("--out", "a.tsv"), "Cannot tell the format"),
        (("--out", "."), "is a folder"),
        (("--preset", "toy", "--noise", "uniform"), "fixes --noise"),
        (("--mechanism", "sums"), "Use --model mlp"),
        (("--preset", "paper-mlp", "--model", "linear"), "implies --model mlp"),
        (("--model", "latent", "--variables", "5"), "no use for --variables"),
        (("--model", "latent", "--shape", "3x3"), "--shape takes"),
        (("--shape", "3,3"), "Use --model latent"),
        (("--model", "mlp", "--uneven-noise"), "no use for --uneven-noise"),
        (("--preset", "paper-mlp", "--link", "tanh"), "fixes --link"),
    ],
)
def test_bad_flags_write_nothing(dicd, arguments, message):
    result = dicd("simulate", "--truth", "t.csv", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(Path().iterdir())


def test_the_sample_data_comes_from_the_commands_that_its_readme_gives(dicd):
    lines = (SAMPLES / "README.md").read_text().splitlines()
    for line in (line for line in lines if line.startswith("    dicd ")):
        assert dicd(*shlex.split(line)[1:]).exit_code == 0
    made = sorted(path.name for path in Path().iterdir())
    assert {path.name for path in SAMPLES.iterdir()} == {
        *made,
        "README.md",
        "greenhouse.csv",
        "greenhouse_later.csv",
        "cohort.csv",
        "cohort_later.csv",
        "cohort_truth.csv",
        "survey.csv",
        "survey.lav",
    }
    for name in made:
        pd.testing.assert_frame_equal(read(name), read(SAMPLES / name))


DIGITS = "label,a,b\n" + "".join(f"{label},0,{25 * label}\n" for label in range(10))


@pytest.mark.parametrize("source", ["digits.csv", "digits.parquet", "-"])
def test_colored_mnist_names_the_groups_that_discover_needs(dicd, source):
    Path("digits.csv").write_text(DIGITS)
    read("digits.csv").to_parquet("digits.parquet")
    flags = ("--preset", "colored-mnist", "--digits", source, "--truth", "t.csv")
    result = dicd("simulate", *flags, stdin=DIGITS)
    assert "--group 'digit=px_*' --group 'image=image_*'" in result.stderr
    drawn = simulate(preset="colored-mnist", digits=read("digits.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout)), drawn.data)
    assert set(load_graph("t.csv").edges) == set(drawn.graph.edges)


@pytest.mark.parametrize("flag", ["--out", "--truth"])
@pytest.mark.parametrize("path", ["digits.csv", "link.csv", "absent/../digits.csv"])
def test_the_digits_are_never_overwritten(dicd, flag, path):
    Path("digits.csv").write_text(DIGITS)
    Path("link.csv").symlink_to("digits.csv")
    result = dicd("simulate", "--preset", "colored-mnist", "--digits", "digits.csv", flag, path)
    assert result.exit_code == 2
    assert f"is one of the inputs. Choose another {flag}." in result.stderr
    assert Path("digits.csv").read_text() == DIGITS
