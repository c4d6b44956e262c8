"""The survey's choice between the learned matcher and the census, for a pair whose settings leave it open."""

from collections.abc import Iterable

from tilestereo.grid import Shape
from tilestereo.settings import Matcher

MOST_LEARNED_STRENGTH = 1.9  # views that differ more, as those of two dates do, are matched with the census
LEAST_LEARNED_SIDE = 32  # px: in a smaller image, the networks would see little but its border


def chosen_matcher(shapes: Iterable[Shape], strength: float, is_random_dots: bool = False) -> Matcher:
    """Returns the matcher for views of these shapes, at the strength that the survey has measured."""
    if min(map(min, shapes)) < LEAST_LEARNED_SIDE:
        return Matcher("census", f"an image is under {LEAST_LEARNED_SIDE} px on a side")
    if is_random_dots:  # the census's small window is then enough, and keeps thin things better
        return Matcher("census", "an image is of random dots, one pixel wide")
    if strength > MOST_LEARNED_STRENGTH:
        return Matcher("census", f"the views differ as much as those of two dates (strength {strength:g})")
    return Matcher("learned", "the survey found the views alike")
