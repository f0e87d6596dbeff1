"""Results that are worked out once for each state."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from qmlcp.states.state import State

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def per_state(
    function: Callable[Concatenate[State, _Arguments], _Result],
) -> Callable[Concatenate[State, _Arguments], _Result]:
    """Like ``functools.cache``, but the results go when the state does."""
    kept: WeakKeyDictionary[State, dict[Hashable, _Result]] = WeakKeyDictionary()

    @wraps(function)
    def remembered(state: State, /, *args: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        results, key = kept.setdefault(state, {}), (args, *named.items())
        if key not in results:
            results[key] = function(state, *args, **named)
        return results[key]

    return remembered
