"""Which pieces of a batch are screened, on made-up timings: a single solve takes one second."""

import pytest

from secateur.pruning.pacing import Pacing


def time_for(count, screen, settled):
    """Return the seconds an instance, if the i-th screen takes `screen(i)` for each."""
    pacing, done, total, screens = Pacing(), 0, 0.0, 0
    while done < count:
        piece = late = pacing.piece
        if pacing.pauses():
            pacing.note_unscreened(piece, piece)
        else:
            late, seconds = round(piece * (1 - settled)), screen(screens) * piece
            pacing.note_unscreened(late, late)
            pacing.record((piece, 10), late, late, seconds)
            total, screens = total + seconds, screens + 1
        done, total = done + piece, total + late
    return total / done


@pytest.mark.parametrize("screen", [0.9, 2, 5])
@pytest.mark.parametrize("settled", [0.2, 0.5, 0.8])
def test_a_screen_that_is_slower_than_solving_costs_little(screen, settled):
    assert time_for(20_000, lambda _: screen, settled) < 1.06


@pytest.mark.parametrize("set_up", [0.1, 3, 50])
def test_a_quick_screen_is_kept_whatever_it_took_to_set_up(set_up):
    assert time_for(20_000, lambda i: 0.1 if i else set_up, 0.5) < 0.65
