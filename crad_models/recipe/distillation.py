"""Trains the one network that scores, under GAD's objective with the teacher's odds in place of labels."""

import torch
from torch import Tensor, nn

from crad_models.features import Label
from crad_models.networks import Layers, draw, fold, on_scaled_inputs, perceptron, squared_norm
from crad_models.recipe.options import Capacity, Progress, Recipe
from crad_models.recipe.rows import TrainingRows
from crad_models.recipe.teacher import Teacher

_SOFTENING = 0.02  # Bounds the push on a row that lies on the centre.
_LEARNING_RATE = 5e-3
_WIDEST_GAP = 8.0  # In log odds, from ordinary rows to fraud. Over a wider one, the top is learned poorly.
_TOP_SHARE = 0.1
_ANY_CHANCE, _TOP_CHANCE, _SYNTHETIC_CHANCE = 0.2, 0.3, 0.5
_MOST_SWAPPED = 0.5
_REMOTENESS_WIDTH, _REMOTENESS_WEIGHT = 4, 0.3
_RARE_SHARE, _RARE_REMOTENESS = 0.001, 6.0  # Just above the 5 that CR-GAN's score spans, so neither drowns the other.


def soft_gad_loss(distances: Tensor, odds: Tensor) -> Tensor:
    """GAD's compact and target terms on every row, weighted by its odds. It is least where `distances` = `odds`."""
    relative = distances / odds + _SOFTENING
    return (relative + 1 / relative).mean()


def synthetic_rows(inputs: Tensor, top: Tensor, field_of_input: Tensor, count: int) -> Tensor:
    """Rows with some fields swapped for those of another. Most are made from `top`, where alerts come from."""

    def parents() -> Tensor:
        both = torch.cat([draw(top, count - count // 3), draw(inputs, count // 3)])
        return both[torch.randperm(count, device=both.device)]

    share = _MOST_SWAPPED * torch.rand(count, 1, device=inputs.device)
    swapped = torch.rand(count, len(field_of_input), device=inputs.device)[:, field_of_input] < share
    return torch.where(swapped, parents(), parents())


def soft_targets(rows: TrainingRows, teacher: Teacher, synthetic: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Real and synthetic inputs, their odds, their remoteness, and how often to draw each."""
    inputs, answers = rows.inputs, teacher(rows.inputs)
    log_odds, rare = answers[:, 0], answers[:, 1].quantile(1 - _RARE_SHARE)
    edge, cleared = log_odds.quantile(1 - _TOP_SHARE), rows.labels == Label.LOW_RISK
    is_top = (log_odds >= edge) | rows.is_fraud | cleared
    log_odds[cleared] = log_odds[cleared].minimum(edge)  # A few such rows are too few for the trees to set apart.
    chances = _ANY_CHANCE / len(rows) + is_top * _TOP_CHANCE / is_top.sum()
    low, high = log_odds.median(), log_odds[rows.is_fraud].median() if rows.is_fraud.any() else log_odds.quantile(0.99)
    if synthetic:
        made = synthetic_rows(inputs, inputs[is_top], rows.encoder.field_of_input, synthetic)
        inputs, answers = torch.cat([inputs, made]), torch.cat([answers, teacher(made)])
        chances = torch.cat([chances, chances.new_full((synthetic,), _SYNTHETIC_CHANCE / synthetic)])
    squeeze = _WIDEST_GAP / (high - low).clamp(min=_WIDEST_GAP)
    odds = ((answers[:, 0] - (low + high) / 2) * squeeze).exp()
    return inputs, odds, _RARE_REMOTENESS * (2 * (answers[:, 1] - rare)).exp(), chances


def distil(
    rows: TrainingRows, teacher: Teacher, size: Capacity, recipe: Recipe, progress: Progress
) -> tuple[Layers, Layers]:
    """Layers that give a row's offset from the centre, and a second last layer for its remoteness.

    Each figure is the squared norm of the output.
    """
    made = recipe.synthetic * recipe.scaled(size.synthetic_rows)
    inputs, odds, remoteness, chances = soft_targets(rows, teacher, made)
    scale, steps = (teacher.column_weights / teacher.column_weights.mean()) ** 0.7, recipe.scaled(size.steps)
    *hidden, width = size.widths
    network = perceptron(len(scale), *hidden, width + _REMOTENESS_WIDTH).to(scale.device)
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    for step, batch in enumerate(torch.multinomial(chances, steps * size.batch, True).view(steps, -1), 1):
        outputs = network(rows.encoder.encode(inputs.index_select(0, batch)).mul_(scale))
        distances, remote = map(squared_norm, outputs.split([width, _REMOTENESS_WIDTH], dim=1))
        loss = soft_gad_loss(distances, odds[batch]) + _REMOTENESS_WEIGHT * soft_gad_loss(remote, remoteness[batch])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        schedule.step()
        progress(step / steps)
    *shared, (weight, bias) = on_scaled_inputs(fold(network), scale)
    return [*shared, (weight[:width], bias[:width])], [(weight[width:], bias[width:])]
