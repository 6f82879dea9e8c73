"""Recipes that train in a moment, and in a few."""

from crad_models import Recipe

QUICK = Recipe(effort=0.05)
BRIEF = Recipe(effort=0.3)
