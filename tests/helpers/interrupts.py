"""Ctrl-C at a chosen place, instead of at a random time."""

import itertools
import sys


def interrupted_at(point, work):
    """Call `work`, raising KeyboardInterrupt at one of the places where Python takes signals.

    Those are the start of a Python function and the return from a built-in one, and `point` counts
    them. False if `work` ended first.
    """
    places = itertools.count()

    def watch(frame, event, function):
        # `with` takes no signal between a built-in `__enter__` and its block.
        is_place = event == "call" or (event == "c_return" and function.__name__ != "__enter__")
        if is_place and next(places) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(places) > point
