"""Write data_samples/simulated_viewers.csv: three interests, a quarter of viewers in between."""

from itertools import combinations
from pathlib import Path

import numpy as np

from fcmseg.io.tables.writer import write_csv

VIEWERS, BETWEEN = 1000, 250
# Each column's decimals, its spread within an interest, and its mean for each of the interests.
INTERESTS = ("sport", "drama", "documentaries")
COLUMNS = {
    "sport_hours": (1, 1.1, (11.0, 2.5, 3.0)),
    "drama_hours": (1, 1.3, (3.0, 14.0, 4.0)),
    "documentary_hours": (1, 0.8, (2.0, 2.0, 8.0)),
    "session_minutes": (0, 11.0, (95.0, 70.0, 50.0)),
    "live_share": (2, 0.07, (0.65, 0.17, 0.22)),
}


def main():
    rng = np.random.default_rng(0)
    pairs = list(combinations(range(len(INTERESTS)), 2))
    mixes, names = np.zeros((VIEWERS, len(INTERESTS))), []
    for viewer, mix in enumerate(mixes):
        if viewer < BETWEEN:
            held, share = pairs[viewer % len(pairs)], rng.uniform(0.25, 0.75)
            mix[list(held)] = share, 1 - share
        else:
            held = (viewer % len(INTERESTS),)
            mix[held] = 1
        names.append(" and ".join(INTERESTS[interest] for interest in held))
    order = rng.permutation(VIEWERS)
    table = {"viewer_id": [f"V{number + 1:04}" for number in range(VIEWERS)]}
    for name, (decimals, spread, means) in COLUMNS.items():
        table[name] = np.abs(rng.normal(mixes[order] @ means, spread)).round(decimals)
    table["simulated_interest"] = [names[viewer] for viewer in order]
    write_csv(Path(__file__).parents[1] / "data_samples" / "simulated_viewers.csv", table)


if __name__ == "__main__":
    main()
