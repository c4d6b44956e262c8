"""The survey's choice between the learned matcher and the census, for a pair whose settings leave it open."""

from collections.abc import Iterable

from tilestereo.grid import Shape
from tilestereo.settings import MatcherChoice, Settings

# Level ground whose views differ, as a plain does from above on two dates, is matched with the census.
MOST_LEARNED_STRENGTH = 1.4
LEVEL_TILT = 0.01  # px of disparity a px
LEAST_LEARNED_SIDE = 32  # px: in a smaller image, the networks would see little but its border


def chosen_matcher(
    shapes: Iterable[Shape], strength: float, tilt: float | None, has_ties: bool, is_random_dots: bool
) -> MatcherChoice:
    """Returns the matcher for views of these shapes, from what the survey has measured."""
    if min(map(min, shapes)) < LEAST_LEARNED_SIDE:
        return MatcherChoice("census", f"an image is under {LEAST_LEARNED_SIDE} px on a side")
    if not has_ties:  # as on ground that is far steeper than any that the networks have seen
        return MatcherChoice("census", "the survey found no tie points")
    if is_random_dots:  # the census's small window is then enough, and keeps thin things better
        return MatcherChoice("census", "an image is of random dots, one pixel wide")
    if strength > MOST_LEARNED_STRENGTH and (tilt or 0) < LEVEL_TILT:
        return MatcherChoice(
            "census", f"the ground is level and the views differ, as on two dates (strength {strength:g})"
        )
    return MatcherChoice("learned", "the survey found that it suits the pair")


def for_heights(settings: Settings) -> MatcherChoice:
    """Returns the matcher for the pairs of a surface model.

    Against lidar the two are about equal, and the census is faster. But its planes cut ground into facets.
    """
    if settings.planes.enabled:
        return MatcherChoice("learned", "its planes leave no facets in a surface model")
    return MatcherChoice("census", "it is as good for a surface model")
