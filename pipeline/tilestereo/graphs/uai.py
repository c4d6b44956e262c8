"""A reader of the model and evidence files of the UAI inference competitions."""

import contextlib
import decimal
import itertools
import math

import numpy as np

from tilestereo.arrays import Array
from tilestereo.graphs.factors import Factor
from tilestereo.graphs.graph import FactorGraph
from tilestereo.graphs.tokens import FilePath, Tokens
from tilestereo.graphs.topology import Scope

MAX_STATES = 10**7  # of all variables together
MAX_ARITY = 32  # variables in one factor

# The model's type, alone or before numbers, so that a title such as "Markov network" does not match.
_FIRST_LINE = r"(?i)(MARKOV|BAYES)($|[\s\d]+$|\s+\d+\s+\d)"
_SMALLEST_FLOAT_WEIGHT = 1e-300  # a little above where floats start to lose digits


def _read_sizes(tokens: Tokens) -> list[int]:
    """Reads the number of variables, and returns the size of each."""
    sizes = []
    total = 0
    for variable in range(tokens.take_integer("the number of variables", low=1)):
        size = tokens.take_integer(f"the size of variable {variable}", low=1)
        sizes.append(size)
        total += size
        if total > MAX_STATES:
            raise tokens.error(f"the variables have {total:,} states or more; the limit is {MAX_STATES:,}")
    return sizes


def _read_scope(tokens: Tokens, number: int, sizes: list[int]) -> Scope:
    """Reads the scope of factor `number`, and refuses it if the rest of the file could not hold its table."""
    arity = tokens.take_integer(f"the number of variables in factor {number}", 0, min(len(sizes), MAX_ARITY))
    what = f"a variable of factor {number}"
    scope = tuple(tokens.take_integer(what, 0, len(sizes) - 1) for _ in range(arity))
    if len(set(scope)) < arity:
        raise tokens.error(f"factor {number} names a variable twice")
    entries = math.prod(sizes[variable] for variable in scope)
    if entries > tokens.remaining:
        raise tokens.error(
            f"factor {number} needs a table of {entries:,} entries, "
            f"but only {tokens.remaining:,} numbers follow"
        )
    return scope


def _parse_log_weight(word: str) -> float:
    """Returns the logarithm of the number that a word spells, or NaN if it is no number or is negative."""
    with contextlib.suppress(ValueError, ArithmeticError):
        weight = float(word)
        if _SMALLEST_FLOAT_WEIGHT < weight < math.inf:
            return math.log(weight)
        # A weight such as 1e-400 does not fit a float, but its logarithm does.
        return float(decimal.Decimal(word).ln())
    return math.nan


def _read_log_table(tokens: Tokens, number: int, shape: list[int]) -> Array:
    """Reads the table of factor `number`, whose last axis changes fastest, and returns its logarithm."""
    entries = math.prod(shape)
    tokens.take_integer(f"the number of entries in table {number}", low=entries, high=entries)
    first_position = tokens.position
    words = tokens.take(entries, f"all {entries:,} entries of table {number}")
    log_table = np.array([_parse_log_weight(word) for word in words])
    is_valid = log_table < np.inf  # false for NaN too
    if not is_valid.all():
        position = first_position + int(is_valid.argmin())
        expected = "a number such as 0.25, and not negative"
        raise tokens.unexpected(f"an entry of table {number}", expected, position)
    return log_table.reshape(shape)


def _starts_with_sample_count(tokens: Tokens) -> bool:
    """Returns whether an evidence file opens with a line "1", as in the competitions up to 2011.

    Without that count of samples, a file has an odd number of words: a count, and then pairs.
    """
    return len(tokens.words) % 2 == 0 and tokens.line_of(0) < tokens.line_of(1) and tokens.words[0] == "1"


def _holds_several_samples(tokens: Tokens) -> bool:
    """Returns whether an evidence file is a count of samples over 1, and then a line for each of them."""
    by_line = itertools.groupby(range(len(tokens.words)), tokens.line_of)
    first, *samples = ([tokens.words[position] for position in line] for _, line in by_line)
    has_counted_pairs = all(len(words) % 2 and words[0] == str(len(words) // 2) for words in samples)
    return len(samples) > 1 and first == [str(len(samples))] and has_counted_pairs


def _read_evidence(path: FilePath, sizes: list[int]) -> dict[int, int]:
    """Reads an evidence file, and returns the state of each observed variable."""
    tokens = Tokens(path)
    if not tokens.remaining:
        raise tokens.error("the file is empty: to observe nothing, it should hold 0")
    if _holds_several_samples(tokens):
        cause = f"the file holds {tokens.words[0]} samples of evidence, and only one can be used"
        raise tokens.error(f"{cause}: give a file with just that one's line", position=0)
    if _starts_with_sample_count(tokens):
        tokens.take(1, "the number of samples")
    count = tokens.take_integer("the number of observed variables")
    evidence: dict[int, int] = {}
    for _ in range(count):
        variable = tokens.take_integer("an observed variable", 0, len(sizes) - 1)
        state = tokens.take_integer(f"the state of variable {variable}", 0, sizes[variable] - 1)
        if variable in evidence and evidence[variable] != state:
            raise tokens.error(f"variable {variable} is observed in two states")
        evidence[variable] = state
    tokens.expect_end(f"the {count} observed variables that it announces")
    return evidence


def read_uai(model: FilePath, evidence: FilePath | None = None) -> FactorGraph:
    """Reads a Markov or Bayesian network in the UAI format, which docs/guide/message-passing.md describes.

    Args:
        model: The model file. In its tables, the last variable of the scope changes fastest.
        evidence: The evidence file, if any variables are observed.

    Returns:
        The graph, with its factors in the order of the file.

    Raises:
        InputError: A file cannot be read or is malformed, or the model has over 10,000,000 states in all or
            over 32 variables in a factor.
    """
    tokens = Tokens(model, start=_FIRST_LINE)
    (model_type,) = tokens.take(1, "MARKOV or BAYES")
    if model_type.upper() not in ("MARKOV", "BAYES"):
        raise tokens.unexpected("the first word", "MARKOV or BAYES", position=0)
    sizes = _read_sizes(tokens)
    factor_count = tokens.take_integer("the number of factors")
    scopes = [_read_scope(tokens, number, sizes) for number in range(factor_count)]
    factors = []
    for number, scope in enumerate(scopes):
        shape = [sizes[variable] for variable in scope]
        factors.append(Factor(scope, _read_log_table(tokens, number, shape)))
    tokens.expect_end(f"the {factor_count} tables that it announces")
    observed = None if evidence is None else _read_evidence(evidence, sizes)
    return FactorGraph(sizes, factors, observed)
