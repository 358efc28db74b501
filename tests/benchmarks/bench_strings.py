"""First matches in a genome, against bytes.find with and without a dict of earlier answers."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from report import duration, ratio, row, table, timed, wanted

import secateur as sc
from support import DATA

sys.path.append(str(Path(__file__).parents[2] / "plugins" / "strings"))
import secateur_strings

SITES = 50


def genomes(quick):
    if quick or not (DATA / "dna").is_dir():
        print("" if quick else f"\nSkipped: the real genomes, as {DATA / 'dna'} is absent.")
        text = np.random.default_rng(0).choice(list(b"ACGT"), 20_000).astype(np.uint8)
        yield "random", secateur_strings.Search(text.tobytes())
        return
    for name, file in (("E. coli", "ecoli_k12_mg1655.fna.gz"), ("lambda", "lambda_phage.fa.gz")):
        yield name, secateur_strings.secateur_load(DATA / "dna" / file, {})


def streams(text, count):
    random = np.random.default_rng(0)
    anywhere = random.integers(len(text) - 100, size=count)
    at_sites = random.choice(anywhere[:SITES], count)
    lengths = random.integers(20, 100, count)
    yield f"{SITES} primers, repeated", [text[start : start + 20] for start in at_sites]
    yield (
        f"reads of 20 to 99 letters from {SITES} sites",
        [text[start : start + length] for start, length in zip(at_sites, lengths, strict=True)],
    )
    yield "every pattern new", [text[start : start + 20] for start in anywhere[: count // 5]]


def find_all(find, patterns):
    return [find(pattern) for pattern in patterns]


def prune(problem, patterns, certify):
    pruner = sc.Pruner(problem, secateur_strings, certify, seed=0)
    solutions = (pruner.solve(pattern=pattern) for pattern in patterns)
    return [solution.start if solution.has_x else -1 for solution in solutions]


def run(options):
    table(
        "Time for each search, learning included, and the pruner's speed against each",
        *("Genome", "Stream", "Certified", "bytes.find", "bytes.find behind a dict"),
        "Unchecked, and its mistakes",
    )
    for name, problem in genomes(options.quick):
        if not wanted(options, name):
            continue
        for stream, patterns in streams(problem.text, 100 if options.quick else 1000):
            plain, truth = timed(find_all, problem.text.find, patterns)
            cached, _ = timed(find_all, cache(problem.text.find), patterns)
            ours, starts = timed(prune, problem, patterns, True)
            unchecked, guesses = timed(prune, problem, patterns, False)
            assert starts == truth
            count = len(patterns)
            row(
                name,
                stream,
                duration(ours / count),
                *(
                    f"{duration(rival / count)} ({ratio(rival / ours)})"
                    for rival in (plain, cached)
                ),
                f"{duration(unchecked / count)}, {np.not_equal(guesses, truth).mean():.0%}",
            )
