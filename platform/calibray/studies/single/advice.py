"""What more rows of T′ would buy, and the command that simulates them."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping

from pydantic import BaseModel

from calibray.inference.critical_values.design import Plan
from calibray.inference.nuisance.design import JointPlan
from calibray.pipeline.jobs import CalibratingJob
from calibray.runs.jobs import read_yaml
from calibray.storage.locations import Location

# Unless the job states a precision, the aim is the largest of these that is well below the worst error,
# and for which rows are lacking.
AIMS, WELL_BELOW = (0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001, 1e-4, 1e-5), 0.7


class Advice(BaseModel):
    """About so many `rows` would leave no error of the coverage above the `precision`."""

    precision: float
    rows: int
    explanation: str
    command: str | None

    @staticmethod
    def of(job: CalibratingJob, plans: Mapping[str, Plan | JointPlan], folder: Location) -> Advice:
        """For the model that needs most. All share their rows, so the others gain too."""
        worst = max(plan.worst_error for plan in plans.values())
        aims = (each for each in AIMS if each < WELL_BELOW * worst)
        aim = job.calibration.precision or next(
            (each for each in aims if any(plan.rows_for(each) for plan in plans.values())), AIMS[-1]
        )
        name = max(plans, key=lambda each: (plans[each].rows_for(aim), plans[each].worst_error))
        rows, command = plans[name].rows_for(aim), None
        file = folder / "job.yaml"
        # The folder of a search holds its winner's results, but a search takes no extra rows.
        if rows > 1 and job.chooses_theta and file.is_file() and not read_yaml(file).get("search"):
            extra = f"calibration.extra_rows={json.dumps([*job.calibration.extra_rows, rows])}"
            command = shlex.join(["calibray", "run", str(file), "--out", str(folder), "--set", extra])
        text = f"For {name}: {plans[name].explanation(aim)}"
        return Advice(precision=aim, rows=rows, explanation=text, command=command)
