"""Chooses the compiled kernel for a pass over a `Field`."""

from tilestereo.mrf.field import Decision, Field, Posterior
from tilestereo.mrf.schedule import DEFAULT, Schedule

_TRWS = "tilestereo.mrf.kernels.trws"
_GENERAL = "tilestereo.mrf.kernels.general"


def kernel_modules(schedule: Schedule) -> tuple[str, ...]:
    """Returns the modules that `compiled_sweep` imports for a schedule."""
    return (_TRWS,) if schedule.is_trws else (_TRWS, _GENERAL)


def compiled_sweep(
    field: Field, number: int, decide: bool, schedule: Schedule = DEFAULT
) -> Decision | Posterior:
    """Runs sweep `number` in place, as `reference.sweep` does. The decision is empty unless asked for."""
    # The driver needs no Numba, and every kernel that is imported gets compiled.
    if schedule.is_trws_pass(number):
        from tilestereo.mrf.kernels import trws

        return trws.sweep(field, number, decide, schedule)
    from tilestereo.mrf.kernels import general

    return general.sweep(field, number, decide, schedule)
