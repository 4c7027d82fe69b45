"""Finding the family for a name, a loss or a stored model."""

from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, cast

from kinlasso._errors import InputError, nearest
from kinlasso._interfaces.family import Family
from kinlasso._interfaces.link import Outcome, StoredFamily
from kinlasso._interfaces.loss import Loss
from kinlasso._interfaces.registry import BUILT_IN, registry
from kinlasso._interfaces.traits import Traits, traits


def as_family(choice: Any) -> Family:
    """Return the family that the argument `family` stands for: a family, a loss, or the name of either."""
    found = _named(choice) if isinstance(choice, str) else choice
    if found is None:
        names = dict.fromkeys(e.name for kind in ("family", "loss") for e in registry().entries(kind))
        raise InputError(f"No family is called {choice!r}.{nearest(choice, names)} All: {', '.join(names)}.")
    if isinstance(found, Family):
        return found
    if not hasattr(found, "_fields") or isinstance(found, type):
        hint = f" Did you mean {found.__name__}()?" if isinstance(found, type) else ""
        raise InputError(f"{choice!r} is neither a family, a loss nor the name of one.{hint}")
    kind = traits(found)
    return _with_loss("proportion" if kind.outcome == "binary" and kind.link else kind.outcome, found)


class _AbsentLoss(NamedTuple):
    """What stands in for a loss that is not installed. Only a Tweedie deviance reads its field."""

    power: float


def restored(stored: StoredFamily) -> Family:
    """Return a stored model's family. If its plugin is absent, the loss has its traits but no methods."""
    if (found := _named(stored.name)) is not None:
        family = as_family(found)
        if traits(family.loss).error == "tweedie":
            family = family.with_loss(family.loss._replace(power=stored.power))
        if replace(family.stored, efron_ties=stored.efron_ties) == stored:
            return family
    absent: Any = type(stored.name, (_AbsentLoss,), {})
    absent.__traits__ = Traits(
        outcome="binary" if stored.outcome == "proportion" else stored.outcome,
        link=stored.link,
        error=stored.error,
        efron_ties=stored.efron_ties,
        late_entry=True,
    )
    family = _with_loss(stored.outcome, absent(stored.power))
    if not stored.has_own_reading:
        return family

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise InputError(f"The family {stored.name!r} reads y in its own way, and is not installed.")

    return cast(Family, type(stored.name, (type(family),), {"read": refuse})(family.loss))


def _named(name: str) -> Any:
    """Return the family or else the loss of that name, or None. A package's shadows a built-in's."""
    entries = [e for kind in ("family", "loss") for e in registry().entries(kind) if e.name == name]
    return min(entries, key=lambda entry: entry.package == BUILT_IN).value if entries else None


def _with_loss(outcome: Outcome, loss: Loss) -> Family:
    """Give a loss to the family that was registered with its type, or else to the first for its outcome.

    Built-ins come first, shadowed or not, so that a package's way to read y never applies to another's loss.
    """
    entries = *registry().built_ins("family"), *registry().entries("family")
    families: list[Family] = [entry.value for entry in entries]
    suitable = [family for family in families if type(family.loss) is type(loss)]
    suitable += [family for family in families if family.outcome == outcome]
    if not suitable:
        raise InputError(f"No installed family takes the outcome {outcome!r} of {type(loss).__name__}.")
    return suitable[0].with_loss(loss)
