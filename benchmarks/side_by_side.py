"""Times rivals in turn in one process, and prints each figure as a line of JSON."""

import argparse
import json
import time


def microseconds(rivals, seconds=0.25, clock=time.process_time):
    """Each rival's time for one call: its best of several short bursts, taken in rotation."""
    calls = {}
    for name, step in rivals.items():
        began, calls[name] = clock(), 0
        while calls[name] < 3 or clock() - began < seconds / 6:  # also warms it up
            step()
            calls[name] += 1
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(5):
        for name, step in rivals.items():
            began = clock()
            for _ in range(calls[name]):
                step()
            best[name] = min(best[name], 1e6 * (clock() - began) / calls[name])
    return best


def report(section, case, **figures):
    rounded = {key: float(f"{x:.3g}") if isinstance(x, float) else x for key, x in figures.items()}
    print(json.dumps({"section": section, "case": case, **rounded}), flush=True)


def compare(section, case, times, **figures):
    """Report "ours" beside the fastest of the others. A ratio below 1 means that we are faster."""
    peers = {name: x for name, x in times.items() if name != "ours"}
    peer = min(peers, key=peers.get)
    ours, theirs = times["ours"], peers[peer]
    everyone = {name: round(x, 2) for name, x in peers.items()} if len(peers) > 1 else None
    report(
        section, case, ours_us=ours, peer=peer, peer_us=theirs, ratio=ours / theirs,
        **figures, **({"peers_us": everyone} if everyone else {}),
    )  # fmt: skip


def main(description, *sections):
    by_name = {section.__name__: section for section in sections}
    listing = "".join(f"\n  {name}: {x.__doc__.splitlines()[0]}" for name, x in by_name.items())
    parser = argparse.ArgumentParser(
        description=description + "\n\nsections:" + listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", help="by default, all")
    names = parser.parse_args().sections or by_name
    for name in set(names) - set(by_name):
        parser.error(f"unknown section {name!r}")
    for name in names:
        by_name[name]()
