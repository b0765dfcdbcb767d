"""95% intervals for RMSE, with users as the independent units.

All that is needed is the matrix of sums over users of `z z'`, where z is a user's number of test ratings followed by
each model's squared error on them, and the totals of z.
"""

from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.blocks import Array

# The 97.5% points of Student's t, which are nearly straight in 1 / degrees of freedom.
_FREEDOM = np.array([np.inf, 120, 60, 30, 20, 10, 7, 5, 4, 3, 2, 1])
_T = np.array([1.960, 1.980, 2.000, 2.042, 2.086, 2.228, 2.365, 2.571, 2.776, 3.182, 4.303, 12.706])


def student_t(freedom: float) -> float:
    return float(np.interp(1 / freedom, 1 / _FREEDOM, _T))


@dataclass(frozen=True)
class UserErrors:
    users: int
    totals: Array
    products: Array
    fourth_powers: float  # of the users' numbers of ratings

    def _gradient(self, model: int) -> Array:
        """How the model's RMSE moves with the totals (the delta method)."""
        count, squares = self.totals[0], self.totals[model + 1]
        gradient = np.zeros(len(self.totals))
        if squares > 0:
            gradient[[0, model + 1]] = np.array([-squares / count, 1]) / (2 * np.sqrt(squares * count))
        return gradient

    def margin(self, model: int, minus: int | None = None) -> float | None:
        """Half the width of the interval for a model's RMSE, or for its difference from another's."""
        if self.users < 2:
            return None
        gradient = self._gradient(model) - (0 if minus is None else self._gradient(minus))
        # A few heavy users make for fewer units than there are users.
        units = max(self.totals[0] ** 2 / self.products[0, 0], 2.0)
        variance = max(float(gradient @ self.products @ gradient), 0.0) * units / (units - 1)
        # The variance is itself estimated mostly from the heaviest users (Satterthwaite's degrees of freedom).
        freedom = max(self.products[0, 0] ** 2 / self.fourth_powers - 1, 1.0)
        return student_t(freedom) * float(np.sqrt(variance))
