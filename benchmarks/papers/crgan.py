"""CR-GAN beside its paper's Table 5, and the ablation of its Table 6."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.papers import splits
from benchmarks.papers.figures import auroc, spread, verdict
from crad_models import CrGan, Label
from crad_models.features import Floats
from scripts.markdown import header, row

TABLE_5 = {
    "arrhythmia": 84.8,
    "cardio": 99.4,
    "satellite": 91.8,
    "satimage2": 99.9,
    "shuttle": 99.5,
    "thyroid": 99.6,
    "bank": 90.7,
}

_ADVERSARIAL = CrGan(
    steps=800, discriminator_rate=1e-3, lam=0.7, beta=0.7, normal_share=0.99, pair_weight=1.0, cycle_weight=0.0
)
# A few labelled normal rows are soon memorised, so the other candidates lean on the pool.
_LIGHT = replace(_ADVERSARIAL, lam=0.1, beta=0.3, pair_weight=0.0)
_CYCLIC = replace(_LIGHT, cycle_weight=1.0, learning_rate=3e-3, latent=4)
CANDIDATES = (_ADVERSARIAL, _LIGHT, _CYCLIC)

# The sets on which those candidates miss have their own, found on the validation splits of seeds 100 to 111.
TUNED: dict[str, tuple[splits.Scaler, tuple[CrGan, ...]]] = {
    # Four validation anomalies are too few to choose among candidates.
    "arrhythmia": (splits.clipped, (replace(_CYCLIC, steps=100, rho=0.25),)),
    "satellite": (
        splits.narrow,
        tuple(replace(_CYCLIC, latent=k, rho=rho) for k, rho in ((1, 4.0), (2, 0.25), (3, 0.25), (4, 0.0), (5, 0.0))),
    ),
    "bank": (splits.standard, (replace(_LIGHT, latent=2, learning_rate=3e-3, steps=1600),)),
}
_AUTHORS_CODE = replace(_ADVERSARIAL, lam=0.91, beta=0.91, flip_step=0.05, discriminator_rate=2.5e-4, rho=16.0)
_DISCRIMINATING = replace(_LIGHT, lam=0.0, beta=0.9, rank_by="discriminator")

# With so small a network S_o seldom passes the usual tau of 0.8, and nothing would be flipped.
IMAGES = CrGan(
    hidden=128, latent=32, steps=800, steps_per_epoch=50, discriminator_rate=2.5e-4, lam=0.7, beta=0.7,
    normal_share=0.8, tau=0.5, pair_weight=1.0, cycle_weight=10.0,
)  # fmt: skip


def classics(folder: Path, seeds: int = 5) -> Iterator[str]:
    yield header("Set", "AUROC", "Paper", "Gap", "Paper's settings")
    causes = [header("Set", "Authors' code's settings", "Epoch picked on test", "Ranked by the discriminator")]
    for name, paper in TABLE_5.items():
        scaler, candidates = TUNED.get(name, (splits.standard, CANDIDATES))
        chosen, plain, probes = [], [], []
        for seed in range(seeds):
            cut = splits.classic(folder, name, seed)
            split, standard = cut.rescaled(scaler), cut.rescaled(splits.standard)
            fitted = [_fit(candidate, split, seed) for candidate in candidates]
            best = max(fitted, key=lambda model: max(model.validation_scores_))
            chosen.append(_grade(best, split))
            plain.append(_grade(_fit(_ADVERSARIAL, standard, seed) if name in TUNED else fitted[0], standard))
            if name in TUNED:
                # The same training run again, to measure what a choice on the test split would add.
                peeking = replace(split, validation=split.test)
                trials = (_AUTHORS_CODE, standard), (best, peeking), (_DISCRIMINATING, standard)
                probes.append([_grade(_fit(model, rows, seed), rows) for model, rows in trials])
        yield row(name, spread(chosen), paper, verdict(chosen, paper), spread(plain))
        if probes:
            causes.append(row(name, *map(spread, zip(*probes, strict=True))))
    yield from causes


def ablation(folder: Path, seeds: int = 7) -> Iterator[str]:
    yield header("Extra sets", "Flipping", "AUROC", "Paper", "Gap")
    cuts = [splits.mnist(folder, seed).rescaled(_shrunk) for seed in range(seeds)]
    for extra_sets, flipping, paper in ((False, False, 84.0), (True, False, 88.2), (True, True, 90.6)):
        model = replace(IMAGES, gamma="adaptive" if flipping else 0.0)
        runs = [
            _grade(_fit(model, split if extra_sets else _pool_only(split), seed), split)
            for seed, split in enumerate(cuts)
        ]
        yield row(
            *("yes" if used else "no" for used in (extra_sets, flipping)), spread(runs), paper, verdict(runs, paper)
        )


def _fit(model: CrGan, split: splits.Split, seed: int) -> CrGan:
    return replace(model, random_state=seed).fit(*split.train, validation=split.validation)


def _grade(model: CrGan, split: splits.Split) -> float:
    return auroc(split.test.labels, model.decision_function(split.test.rows))


def _pool_only(split: splits.Split) -> splits.Split:
    kept = split.train.labels == Label.UNLABELLED
    return replace(split, train=splits.Part(split.train.rows[kept], split.train.labels[kept]))


def _shrunk(train: Floats) -> Callable[[Floats], Floats]:
    """Halves each side of the images, centres them, and brings their spread near that of the codes."""

    def halved(rows: Floats) -> Floats:
        small: Floats = rows.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4))
        return small.reshape(len(rows), -1)

    mean = halved(train).mean(axis=0)
    return lambda rows: (halved(rows) - mean) * 4
