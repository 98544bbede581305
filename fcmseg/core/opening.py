"""The opening of a fit: restarts, the choice of m, covariances and the noise class."""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.core import collapse
from fcmseg.core.frame import Frame
from fcmseg.core.kernels import Doubles
from fcmseg.core.labelling import dissimilarities
from fcmseg.core.model import WITH_COVARIANCES, Distance, Model
from fcmseg.core.pilot import GLANCE_ROWS, PILOT_ROWS, SEED_ROWS, Pilot
from fcmseg.core.solver import Fit, next_model, solve
from fcmseg.core.starts import OUTLIER_SHARE, Start, Starter
from fcmseg.core.sums import Source

_MOST_STARTS = 4  # by default; local minima multiply with the clusters, and few have hardly any
_ROUGH_TOL = 1e-3  # enough to tell which start is the best
_NOISE_SHARE = 0.1  # of the samples: what seeding passes over when there is a noise class
# The noise class lies this many interquartile ranges beyond the upper quartile of the samples'
# nearest dissimilarities: about 3 standard deviations in one feature, and rarer still in more.
_NOISE_FENCE = 6


@dataclass(frozen=True)
class Opening:
    """Finds the model that the final passes start from, on a source that is cheap to pass over."""

    source: Source
    pilot: Pilot
    distance: Distance
    noise: bool | float
    shrinkage: float
    max_iter: int

    def search(
        self,
        start: Start,
        n_init: int | None,
        m: float | None,
        usual_m: float,
        rng: np.random.Generator,
    ) -> tuple[Model, tuple[float, ...]]:
        """The best of several starts, and the objectives that led to it."""
        share = _NOISE_SHARE if self.noise else OUTLIER_SHARE
        rows = self.pilot.rows(SEED_ROWS)
        starter = Starter(rows, self.source.frame, self.pilot.n_clusters, rng, share)
        n_init = n_init or min(max(1, self.pilot.n_clusters // 2), _MOST_STARTS)
        starts = [starter.draw(start, m or usual_m) for _ in range(n_init)]
        best = self._best(starts, m, usual_m)
        if self.distance in WITH_COVARIANCES:
            return self._rough(self._shaped(best.model, m or usual_m)).model, ()
        if self.noise is True:
            return self._fenced(best.model), ()
        return best.model, best.history

    def adopt(
        self, init: Doubles | Model, m: float | None, usual_m: float, rehearse: bool
    ) -> Model:
        """The model of given centres, moved closer to the answer only if `rehearse`."""
        if isinstance(init, Model):
            model = replace(init, m=m or init.m)
        else:
            model = self._round(init, m or self._best([init], None, usual_m).model.m)
            if self.distance in WITH_COVARIANCES:
                model = self._shaped(model, m or usual_m)
        return self._rough(model).model if rehearse else model

    def _best(self, starts: list[Doubles], m: float | None, usual_m: float) -> Fit:
        """The best rough fit with round clusters, at `m` or else at one that does not collapse."""
        tried = 1.0 if self.distance == "gath-geva" else m or usual_m
        while True:
            first = self._round(starts[0], tried)  # its noise distance makes objectives comparable
            fits = (self._rough(replace(first, centers=centers)) for centers in starts)
            best = min(fits, key=lambda found: found.objective)
            if m or not collapse.has_collapsed(best.model, self.pilot.rows(GLANCE_ROWS)):
                return best
            tried = collapse.lowered(tried, self.pilot.rows(SEED_ROWS))

    def _rough(self, model: Model) -> Fit:
        return solve(
            self.source, model, max_iter=self.max_iter, tol=_ROUGH_TOL, shrinkage=self.shrinkage
        )

    def _round(self, centers: Doubles, m: float) -> Model:
        if self.distance in WITH_COVARIANCES:
            return replace(self, noise=bool(self.noise))._fenced(Model(centers, m))
        return self._fenced(Model(centers, m, self.distance))

    def _shaped(self, round_model: Model, m: float) -> Model:
        """Give each cluster the covariance of the samples that it has now."""
        n_clusters, n_features = round_model.centers.shape
        spheres = np.tile(np.eye(n_features), (n_clusters, 1, 1))
        model = replace(round_model, distance="gustafson-kessel", covariances=spheres)
        sums = self.source.sums(model)
        model = replace(
            model, distance=self.distance, m=m if self.distance == "gath-geva" else model.m
        )
        return self._fenced(next_model(model, sums, self.source.frame, self.shrinkage))

    def _fenced(self, model: Model) -> Model:
        """The model with the noise class that was asked for, if any."""
        if self.noise is not True:
            return replace(model, noise_distance=float(self.noise) if self.noise else None)
        return with_noise_class(model, self.pilot.rows(PILOT_ROWS))


def with_noise_class(model: Model, rows: Doubles) -> Model:
    """The model with a noise class that takes only those of these rows that lie far out."""
    nearest = dissimilarities(replace(model, noise_distance=None), rows).min(axis=0)
    lower, upper = np.quantile(nearest, [0.25, 0.75])
    reach = _NOISE_FENCE * (upper - lower) or Frame.around(rows, model.distance).unit(model)
    return replace(model, noise_distance=float(upper + reach))
