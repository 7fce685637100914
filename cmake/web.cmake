# The scheduler's dashboard and gauges.
