"""A run's vital signs as Ray metrics, for Prometheus and the dashboard."""

import asyncio
from typing import NoReturn

from ray.util.metrics import Gauge

from sla_ray.cluster.evaluators import EvaluatorPool
from sla_ray.state.run import RunReader

PERIOD_SECONDS = 2


async def publish_metrics(run: RunReader, pool: EvaluatorPool) -> NoReturn:
    history = run.history
    readings = {
        "best_score": lambda: history.best.score,
        "tokens": lambda: history.totals.tokens,
        "trials": lambda: history.totals.trials,
        "queue_depth": lambda: pool.queued,
    }
    gauges = {name: Gauge(f"sla_{name}", tag_keys=("run",)) for name in readings}
    while True:
        for name, read in readings.items() if history.seed else ():
            gauges[name].set(read(), {"run": run.folder.name})
        await asyncio.sleep(PERIOD_SECONDS)
