from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CollectorRegistry, Histogram

from ticktree.runtime.metrics import BUCKETS, LatencyHistogram


def samples(registry):
    return [
        (sample.name, sample.labels, sample.value)
        for family in registry.collect()
        for sample in family.samples
        if not sample.name.endswith("_created")
    ]


def test_the_histogram_agrees_with_the_standard_one():
    ours, theirs = CollectorRegistry(), CollectorRegistry()
    for histogram in (
        LatencyHistogram("tick_seconds", "Help.", ours),
        Histogram("tick_seconds", "Help.", registry=theirs, buckets=BUCKETS),
    ):
        for seconds in (0, 1e-7, *BUCKETS, 0.00033, 99):
            histogram.observe(seconds)
    assert samples(ours) == samples(theirs)


def test_threads_lose_no_observation():
    registry = CollectorRegistry()
    histogram = LatencyHistogram("tick_seconds", "Help.", registry)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(lambda: [histogram.observe(1.0) for _ in range(200_000)])
    assert registry.get_sample_value("tick_seconds_count") == 800_000
    assert registry.get_sample_value("tick_seconds_sum") == 800_000
