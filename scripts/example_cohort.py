"""A scripted cohort: simulate twelve scans, segment them, and relate grey matter to age.

python scripts/example_cohort.py FOLDER
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

import fcmseg

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "example_cohort")
folder.mkdir(parents=True, exist_ok=True)

# Stand-ins for a study's scans: the sample brain with noise, shrinking by 0.3 % a year.
sample = nib.load(Path(__file__).parents[1] / "data_samples/brain_t1.nii.gz")
random = np.random.default_rng(0)
people = pd.DataFrame({"id": [f"p{n:02}" for n in range(12)], "age": np.arange(25, 85, 5)})
people["images"] = people["id"] + ".nii.gz"
for person in people.itertuples():
    values = sample.get_fdata(dtype=np.float32) * random.normal(1, 0.02, sample.shape)
    scale = (1 - 0.003 * (person.age - 25)) ** (1 / 3)
    affine = sample.affine @ np.diag([scale, scale, scale, 1])
    nib.save(nib.Nifti1Image(values.astype(np.float32), affine), folder / person.images)
people.to_csv(folder / "people.csv", index=False)

batch = fcmseg.run_batch("brain", folder / "people.csv", folder / "results", contrast="t1")
for case, error in batch.failed.items():
    print(f"{case} failed: {error}")

table = pd.DataFrame(batch.rows).query("status == 'ok'").merge(people[["id", "age"]])
slope, _ = np.polyfit(table["age"], table["gm_ml"], 1)
print(table[["id", "age", "csf_ml", "gm_ml", "wm_ml"]].round(1).to_string(index=False))
print(f"Grey matter changes by {slope:.1f} mL a year. The report is {batch.report}.")
