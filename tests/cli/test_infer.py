"""The infer command and its files."""

import math

import numpy as np
import pytest

from benchmarks.inference import errors, load, published
from support.command import call, refusal
from tilestereo import graphs

# The joint weights of variables 0 and 1 are [[1, 2, 3], [8, 10, 0]], and variable 2 is on its own.
MODEL = """MARKOV
3
2 3 2
3
1 0
2 1 0
1 2

2
 1 2
6
 1 4
 2 5
 3 0
2
 0.25 0.75
"""
FERROMAGNET = "MARKOV 3 2 2 2 4 1 0 2 0 1 2 1 2 2 2 0 2 1 3" + " 4 2 1 1 2" * 3
MARGINALS = [3, 2, 0.25, 0.75, 3, 0.375, 0.5, 0.125, 2, 0.25, 0.75]


@pytest.fixture
def file(tmp_path):
    """Gives a function that writes a text to a file, and returns its path."""

    def write(text, name="model.uai"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def answer(model, task, *options):
    """Runs the command, and returns its numbers for an approximate comparison."""
    title, numbers = call("infer", model, "--task", task, *options).stdout.splitlines()
    assert title == task.upper()
    return pytest.approx([float(number) for number in numbers.split()], abs=1e-9)


@pytest.mark.parametrize("method", ["exact", "bp"])
def test_the_three_tasks_on_a_tree(file, method):
    model = file(MODEL)
    options = ["--method", method]
    assert answer(model, "MAR", *options) == MARGINALS
    assert answer(model, "pr", *options) == [math.log10(24)]
    assert answer(model, "MAP", *options) == [3, 1, 1, 1]
    options += ["--evidence", file("1 0 0", "evidence")]
    assert answer(model, "MAR", *options) == [3, 2, 1, 0, 3, 1 / 6, 2 / 6, 3 / 6, 2, 0.25, 0.75]
    assert answer(model, "PR", *options) == [math.log10(6)]
    assert answer(model, "MAP", *options) == [3, 0, 2, 1]
    assert not call("infer", model, "--task", "MAR", *options).stderr


@pytest.mark.parametrize("method", ["exact", "bp", "anneal", "graphcut"])
def test_every_method_finds_the_best_on_a_loop_and_says_if_it_cannot_be_sure(file, method):
    done = call("infer", file(FERROMAGNET), "--task", "MAP", "--method", method)
    assert done.stdout == "MAP\n3 1 1 1\n"
    assert ("approximate" in done.stderr) == (method in ("bp", "anneal"))


def test_bp_warns_when_it_has_not_converged(file):
    done = call("infer", file(FERROMAGNET), "--task", "PR", "--method", "bp", "--sweeps", 2)
    assert "warning: BP did not converge in 2 sweeps" in done.stderr and done.stdout.startswith("PR\n")


@pytest.mark.parametrize(
    "text",
    [
        " ".join(MODEL.split()),
        "\ufeff" + MODEL.replace("\n", " \r\n\r\n").replace(" ", "\t"),
        "Markov network, 2nd try\n\n" + MODEL.lower().replace("\n", " # 1 2\n"),
        MODEL.replace("MARKOV", "BAYES").replace("0.25 0.75", "2.5E-01 +.75"),
    ],
)
def test_a_model_as_people_save_it(file, text):
    assert answer(file(text), "MAR") == MARGINALS


def test_weights_beyond_the_range_of_a_float(file):
    model = file("MARKOV 2 2 2 2 1 0 1 1 2 1e-400 3e-400 2 0 1e900")
    assert answer(model, "MAR") == [2, 2, 0.25, 0.75, 2, 0, 1]
    assert answer(model, "PR") == [500 + math.log10(4)]


@pytest.mark.parametrize(
    ("text", "z"),
    [("0", 24), ("1\n0\n", 24), ("1\n1 0\n", 9), ("1\n1 1 0\n", 9), ("Seen\n2 0 1 1 1", 10)],
)
def test_both_forms_of_evidence(file, text, z):
    assert answer(file(MODEL), "PR", "--evidence", file(text, "evidence")) == [math.log10(z)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (MODEL, "", "the file ends where it should have MARKOV or BAYES"),
        ("MARKOV", "MARKOW", "line 1: the first word must be MARKOV or BAYES, not 'MARKOW'"),
        ("2 3 2", "2 0 2", "line 3: the size of variable 1 must be a whole number of 1 or more"),
        ("2 3 2", "2 3 2000000000000", "line 3: the variables have 2,000,000,000,005 states"),
        ("2 3 2", "99999 99999 2", "line 5: factor 0 needs a table of 99,999 entries, but only 18"),
        ("2 1 0", "2 1 3", "line 6: a variable of factor 1 must be a whole number from 0 to 2, not '3'"),
        ("2 1 0", "2 1 1", "line 6: factor 1 names a variable twice"),
        ("\n6\n", "\n5\n", "line 11: the number of entries in table 1 must be 6, not '5'"),
        *(
            (
                " 2 5",
                f" 2 {word}",
                f"line 13: an entry of table 1 must be a number such as 0.25, and not negative, not '{word}'",
            )
            for word in ("-5", "nan", "inf", "0,5")
        ),
        (" 0.75", "", "line 16: the file ends where it should have all 2 entries of table 2"),
        (" 0.75", " 0.75\n1", "line 17: the file goes on after the 3 tables"),
        ("MARKOV", "\0", "is not text"),
        ("0.25 0.75", "0 0", "Z is 0"),
    ],
)
def test_a_malformed_model_is_refused_with_the_place(file, old, new, cause):
    assert cause in refusal("infer", file(MODEL.replace(old, new)), "--task", "MAR")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 3 0", "evidence, line 1: an observed variable must be a whole number from 0 to 2"),
        ("2\n0 1\n1 3", "line 3: the state of variable 1 must be a whole number from 0 to 2"),
        ("2 0 0 0 1", "observed in two states"),
        ("1 0", "the file ends where it should have the state of variable 0"),
        ("1 0 0 1 1", "the file goes on"),
        ("none", "not 'none'"),
        ("", "evidence: the file is empty"),
        ("2\n1 0 1\n2 0 0 1 2\n", "evidence, line 1: the file holds 2 samples of evidence"),
        ("2\n1 0 1\n0\n", "holds 2 samples"),  # as many words as one sample of two variables has
        ("2 0 1 1 2", "Z is 0"),
    ],
)
def test_bad_evidence_is_refused(file, text, cause):
    assert cause in refusal("infer", file(MODEL), "--task", "PR", "--evidence", file(text, "evidence"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "give --task"),
        ("--task MAR --method anneal", "answers only --task MAP"),
        ("--task MAP --method graphcut", "variable 1 has 3 states"),
        ("--task MAP --damping 0.5", "--damping does not apply to --method exact"),
        ("--task MAP --method bp --damping nan", "damping must be"),
        ("--task MAP --method anneal --seed -1", "seed of 0 or more"),
        ("--task PR --memory 4", "with its unit"),
        ("--task PR --memory 100B", "a table of 6 entries"),
        ("--task PR --evidence missing.evid", "cannot read missing.evid"),
    ],
)
def test_bad_usage_is_refused(file, options, cause):
    assert cause in refusal("infer", file(MODEL), *options.split())


def test_a_model_too_dense_for_exact_inference_is_refused_with_its_table(file):
    pairs = [f"2 {one} {other}" for one in range(40) for other in range(one)]
    model = file(f"MARKOV 40 {'2 ' * 40} 780 {' '.join(pairs)} {'4 2 1 1 2 ' * 780}")
    assert f"a table of {2**40:,} entries" in refusal("infer", model, "--task", "PR")


# The benchmark has the other models too, which take seconds each.
@pytest.mark.slow
@pytest.mark.parametrize("name", ["Grids_11", "Grids_12", "Pedigree_11", "Promedus_24", "Segmentation_11"])
def test_the_junction_tree_gives_the_published_answers(data, name):
    model = data / "uai2014" / f"{name}.uai"
    result = graphs.exact_marginals(load(model))
    marginals, log_z = published(model)
    assert errors(result.variables, marginals).max() < 1e-4
    assert f"{result.log_z / math.log(10):.6g}" == log_z


def test_the_methods_agree_on_published_models(data):
    folder = data / "uai2014"
    graph = load(folder / "Segmentation_11.uai")
    np.testing.assert_array_equal(graphs.graph_cut(graph).states, graphs.exact_best(graph).states)

    promedus = folder / "Promedus_24.uai"
    marginals, _ = published(promedus)
    assert errors(graphs.sum_product(load(promedus)).variables, marginals).max() < 0.01

    graph = load(folder / "Pedigree_11.uai")  # full of zeros and ties
    assert graphs.max_sum(graph).log_weight > graphs.exact_best(graph).log_weight - 10
