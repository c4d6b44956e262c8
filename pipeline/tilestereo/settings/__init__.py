"""Every setting, with its default and its limits, and the ways in which users give them."""

from tilestereo.settings.group import NAT
from tilestereo.settings.matcher import MatcherChoice, asked_matcher
from tilestereo.settings.model import Cost, Exchange, Smoothness, at_strength, robust
from tilestereo.settings.refine import Mean, Surface
from tilestereo.settings.resolve import resolve, setting_names
from tilestereo.settings.schema import Dsm, Input, Settings
from tilestereo.settings.sources import flatten, parse_assignment, read_config

__all__ = [
    "NAT",
    "Cost",
    "Dsm",
    "Exchange",
    "Input",
    "MatcherChoice",
    "Mean",
    "Settings",
    "Smoothness",
    "Surface",
    "asked_matcher",
    "at_strength",
    "flatten",
    "parse_assignment",
    "read_config",
    "resolve",
    "robust",
    "setting_names",
]
