"""Matches a piece of the reduced LEFT with no range given: near zero first, and further out if need be.

All columns and disparities here are those of the reduced images. A map of disparities is int32 over the
piece, in SUBPIXEL steps, with ABSENT where no match is reliable. A single disparity is in whole pixels.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.matching.kernels.cross_check import cross_check
from tilestereo.stereo.survey import gaps, tuning
from tilestereo.stereo.survey.reliable_matches import (
    LabelRange,
    ReliableMatches,
    keep_regions,
    match_left,
    matched_share,
    solve,
)
from tilestereo.stereo.survey.strips import Strip, raise_contrast
from tilestereo.stereo.units import ABSENT, COARSE_REACH, FAR_REACH, IMAGE_REACH


def _span(disparity: Array) -> tuple[int, int]:
    """Returns the lowest and highest disparity of a map with some matches, rounded outwards."""
    values = disparity[disparity != ABSENT]
    return int(values.min()) // SUBPIXEL, -(-int(values.max()) // SUBPIXEL)


def _nearest_run(disparity: Array, centre: int) -> range:
    """Returns the unbroken run of common disparities that is closest to `centre`.

    It belongs to one surface or to several, but holds no alias.
    """
    labels = disparity[disparity != ABSENT] // SUBPIXEL
    counts = np.bincount(labels - labels.min())
    is_common = np.concatenate([[False], counts > counts.max() // tuning.GAP_RATIO, [False]])
    changes = np.flatnonzero(is_common[1:] != is_common[:-1]) + labels.min()
    runs = [range(start, stop) for start, stop in changes.reshape(-1, 2).tolist()]
    return min(runs, key=lambda run: max(run[0] - centre, centre - run[-1]))


def _cross_checked(left: Strip, right: Strip, disparity: Array, searched: LabelRange) -> Array:
    """Solves RIGHT where LEFT's matches meet it, and returns those matches on which both views agree."""
    right_columns = (np.arange(left.start, left.stop) - disparity // SUBPIXEL)[disparity != ABSENT]
    if not right_columns.size:
        return disparity
    if matched_share(disparity) >= tuning.WELL_MATCHED_SHARE:
        # The rivals of a false match are then among the matches, so their span is enough.
        lowest, highest = _span(disparity)
        searched = searched._replace(
            low=max(searched.low, lowest - tuning.SPAN_MARGIN),
            high=min(searched.high, highest + tuning.SPAN_MARGIN),
        )
    start = int(right_columns.min()) - tuning.CROSS_CHECK_MARGIN
    stop = int(right_columns.max()) + tuning.CROSS_CHECK_MARGIN
    right_disparity = solve(right, left, start, stop, 1, searched).position
    flags = np.empty(disparity.shape, np.uint8)
    cross_check(disparity, right_disparity, left.start - start, SUBPIXEL, flags)
    return keep_regions(disparity, flags)


def _is_new(found: Array, known: Array) -> Array:
    """Returns which matches of one map another lacks or contradicts."""
    is_new: Array = (found != ABSENT) & (np.abs(found - known) > tuning.CONFLICT_DISTANCE * SUBPIXEL)
    return is_new


def _merged(known: Array, far: Array, far_centre: int) -> Array:
    """Returns a map with the matches of a far search added, unless they are few or aliases.

    In a pattern that repeats, the disparity that fills a gap also fits much that had a match already.
    """
    at_centre = _is_new(far, known) & (np.abs(far - far_centre * SUBPIXEL) <= tuning.SPAN_MARGIN * SUBPIXEL)
    new = np.count_nonzero(at_centre)
    added = np.count_nonzero(at_centre & (known == ABSENT))
    if new < tuning.MIN_FAR_MATCHES or new - added > tuning.CONFLICT_RATIO * added:
        return known
    return np.where(known == ABSENT, far, known)


@dataclass(frozen=True)
class CoarseMatcher:
    """Matches one piece of LEFT, and reads as much of RIGHT as that needs.

    Attributes:
        left: The piece.
        read_right: Returns the same rows of RIGHT: at least those columns from start to stop that exist.
        right_width: RIGHT's width.
    """

    left: Strip
    read_right: Callable[[int, int], Strip]
    right_width: int

    def match(self, centre: int, *, thorough: bool) -> Array:
        """Returns the piece's map of disparities, from a search that starts at the disparity `centre`.

        Gaps are then sought far away: always if `thorough`, and else only if much is unmatched.
        """
        disparity = self._match_around(centre)
        if not thorough and matched_share(disparity) >= tuning.MOSTLY_MATCHED_SHARE:
            return disparity
        places = list(gaps.centres(self._open_gaps(disparity, centre), tuning.FAR_PROBES))
        if not places:
            return disparity
        right = self._right_strip(self._far_range(centre))
        for place in places:
            if disparity[place] == ABSENT:  # unless an earlier gap's search has filled this one too
                disparity = self._filled_from_afar(disparity, place, right, centre)
        return disparity

    def may_improve_on(self, other: Array) -> bool:
        """Returns whether `match` promises clearly more matches than a map that was made with other rows.

        It is a quick test, within the span of that map's disparities.
        """
        if matched_share(other) < tuning.MIN_SPAN_SHARE:
            return True
        low, high = _span(other)
        trial = self._match_within(LabelRange(low - tuning.SPAN_MARGIN, high + tuning.SPAN_MARGIN))
        return matched_share(trial.disparity) > tuning.TRIAL_GAIN * matched_share(other)

    @functools.cached_property
    def _is_faint(self) -> Array:
        """Where the piece has no contrast."""
        return gaps.is_faint(self.left.grey[IMAGE_REACH:-IMAGE_REACH])

    def _possible(self, searched: LabelRange) -> LabelRange:
        """Returns the part of a range in which some pixel of the piece meets RIGHT."""
        return searched._replace(
            low=max(searched.low, self.left.start + 1 - self.right_width),
            high=min(searched.high, self.left.stop - 1),
        )

    def _right_strip(self, searched: LabelRange) -> Strip:
        """Returns the columns of RIGHT that the piece meets within a range."""
        return self.read_right(self.left.start - searched.high, self.left.stop - searched.low)

    def _match_within(self, searched: LabelRange, *, check_right: bool = True) -> ReliableMatches:
        """Returns the reliable matches within a range, by default only those that RIGHT confirms."""
        searched = self._possible(searched)
        height = len(self.left.grey) - 2 * IMAGE_REACH
        width = self.left.grey.shape[1]
        if searched.low > searched.high or not height or not width:
            return ReliableMatches(np.full((height, width), ABSENT, np.int32), lambda: 0)
        left, right = raise_contrast(self.left, self._right_strip(searched))
        matches = match_left(left, right, searched, self._is_faint)
        if not check_right:
            return matches
        return matches._replace(disparity=_cross_checked(left, right, matches.disparity, searched))

    def _match_around(self, centre: int) -> Array:
        """Matches within COARSE_REACH of `centre`, and as far again on a side where matches near the end."""
        searched = LabelRange(centre - COARSE_REACH, centre + COARSE_REACH - 1)
        disparity, agreeing_share = self._match_within(searched)
        share = matched_share(disparity)
        # In a pattern that repeats exactly no match leads, unless one disparity is preferred.
        if share < tuning.WELL_MATCHED_SHARE and agreeing_share() > share + tuning.REPEATING_SHARE:
            with_preference = self._match_within(searched._replace(preferred=centre)).disparity
            if matched_share(with_preference) > share + tuning.PREFERENCE_GAIN:
                disparity = with_preference
        if not matched_share(disparity):
            return disparity
        without_aliases = self._replace_aliases(disparity, centre)
        if without_aliases is not None:
            return without_aliases

        lowest, highest = _span(disparity)
        wider = searched
        if lowest < searched.low + tuning.EDGE_OF_RANGE:
            wider = wider._replace(low=searched.low - COARSE_REACH)
        if highest > searched.high - tuning.EDGE_OF_RANGE:
            wider = wider._replace(high=searched.high + COARSE_REACH)
        if self._possible(wider) == self._possible(searched):
            return disparity
        return self._match_within(wider).disparity

    def _replace_aliases(self, disparity: Array, centre: int) -> Array | None:
        """Returns the map from a narrower range if distant matches are aliases, or else None.

        A pattern that repeats matches at several disparities, of which the closest to `centre` is meant. The
        range is halved for as long as the pixels that matched beyond it also match within it.
        """
        replaced = None
        run = _nearest_run(disparity, centre)
        radius = tuning.WIDEST_ALIAS_RADIUS
        while radius >= tuning.NARROWEST_ALIAS_RADIUS:
            beyond = (disparity != ABSENT) & (np.abs(disparity - centre * SUBPIXEL) > radius * SUBPIXEL)
            suspect = beyond
            if run.start < centre + radius and run.stop > centre - radius:
                # Matches that go on without a gap from within the radius are no aliases.
                suspect = beyond & ((disparity < run.start * SUBPIXEL) | (disparity >= run.stop * SUBPIXEL))
            if np.count_nonzero(suspect) > np.count_nonzero(beyond) // 2:
                narrower = LabelRange(centre - radius, centre + radius - 1, preferred=centre)
                trial = self._match_within(narrower, check_right=False).disparity
                # The ends do not count: a true match just beyond the range is found again there.
                within = np.abs(trial - centre * SUBPIXEL) < (radius - 1) * SUBPIXEL
                if np.mean(within[beyond]) < tuning.ALIASED_SHARE:
                    break
                disparity = self._match_within(narrower).disparity
                replaced = disparity
                if not matched_share(disparity):
                    break
                run = _nearest_run(disparity, centre)
            radius //= 2
        return replaced

    def _far_range(self, centre: int) -> LabelRange:
        """Returns the possible disparities within FAR_REACH of `centre`."""
        return self._possible(LabelRange(centre - FAR_REACH, centre + FAR_REACH - 1))

    def _open_gaps(self, known: Array, centre: int) -> Array:
        """Returns which pixels have contrast and no match, and could have one beyond COARSE_REACH.

        The margin that RIGHT does not show is left out, since only an alias would match there.
        """
        columns = np.arange(self.left.start, self.left.stop)
        is_open = (columns - centre >= COARSE_REACH) | (columns - centre < self.right_width - COARSE_REACH)
        if matched_share(known):
            lowest, highest = _span(known)
            is_open &= (columns >= highest) & (columns < self.right_width + lowest)
        is_gap = gaps.inside(known == ABSENT)
        wanted: Array = is_gap & is_open & gaps.stands_out(self.left.grey[IMAGE_REACH:-IMAGE_REACH])
        return wanted

    def _filled_from_afar(self, known: Array, place: tuple[int, int], right: Strip, centre: int) -> Array:
        """Returns a map with the distant surface added that lies at one of its gaps, if there is one.

        Only the pixels around the gap's `place` are sought throughout the far range, which `right` covers.
        """
        row, column = place
        radius = tuning.FAR_PROBE_RADIUS
        box = Box(row, column, row + 1, column + 1).grown(radius, radius).clipped(Box(0, 0, *known.shape))
        same_rows = right.part(box._replace(left=0, right=right.grey.shape[1]))
        probe = replace(self, left=self.left.part(box), read_right=lambda _start, _stop: same_rows)
        found = probe._match_within(self._far_range(centre), check_right=False).disparity
        new = np.sort(found[_is_new(found, known[box.slices])]) // SUBPIXEL
        distant = new[np.abs(new - centre) >= COARSE_REACH - tuning.SPAN_MARGIN]
        if distant.size < tuning.MIN_REGION:
            return known

        far_centre = int(distant[len(distant) // 2])
        far = self._match_around(far_centre)
        # So few matches may not count in the whole piece, where chance has more room.
        narrow = LabelRange(far_centre - tuning.SPAN_MARGIN, far_centre + tuning.SPAN_MARGIN)
        in_box = far[box.slices]
        np.copyto(in_box, probe._match_within(narrow).disparity, where=in_box == ABSENT)
        return _merged(known, far, far_centre)
