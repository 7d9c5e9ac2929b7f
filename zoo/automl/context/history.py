"""What has happened to a node or a pair before some time."""

import numpy as np

# The latest so many labels have a mean of their own, and this share of all earlier edges is recent.
LATEST_LABELS, RECENT_SHARE = 3, 0.02
SHORTEST_GAP = 1e-5


class Timeline:
    """Events, each of which belongs to a key: a node's number, or a pair's."""

    def __init__(self, keys: np.ndarray, times: np.ndarray, truth: np.ndarray | None = None) -> None:
        """`truth` has each event's label, [events, outputs], with NaN for none."""
        self._all_times = np.sort(times)
        self._keys, codes = np.unique(keys, return_inverse=True)
        stamps = codes * (len(times) + 1) + np.searchsorted(self._all_times, times)
        order = np.argsort(stamps, kind="stable")
        self._stamps, self._times = stamps[order], np.append(times[order], 0)
        if truth is not None:
            sums = np.cumsum([np.nan_to_num(truth[order]), ~np.isnan(truth[order])], axis=1)
            self._sums, self._counts = np.pad(sums, [(0, 0), (1, 0), (0, 0)])

    def activity(self, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return [keys, 5]: how recent the last event is, the events in all and of late, and two gaps.

        Those are the times since the last event and since the first. All five are 0 without an earlier event.
        """
        earlier = np.searchsorted(self._all_times, times)
        start, recent, end = (self._position(keys, count) for count in (0, earlier * (1 - RECENT_SHARE), earlier))
        recency = 1 / np.log(2 + (earlier - np.searchsorted(self._all_times, self._times[end - 1])).clip(0))
        gaps = [(times - self._times[place]).clip(0) / SHORTEST_GAP for place in (end - 1, start)]
        features = np.column_stack([recency, *np.log1p([end - start, end - recent, *gaps])])
        return np.where((end > start)[:, None], features, 0)

    def labels(self, keys: np.ndarray, times: np.ndarray, are_in_order: bool) -> np.ndarray:
        """Return [keys, 1 + outputs]: the number of earlier labels, and their mean. In order, the latest's follows."""
        start, end = self._position(keys, 0), self._position(keys, np.searchsorted(self._all_times, times))
        firsts = [start, np.maximum(start, end - LATEST_LABELS)] if are_in_order else [start]
        means = [
            (self._sums[end] - self._sums[first]) / (self._counts[end] - self._counts[first]).clip(1)
            for first in firsts
        ]
        return np.column_stack([np.log1p(end - start), *means])

    def _position(self, keys: np.ndarray, count: float | np.ndarray) -> np.ndarray:
        """Find the end of each key's events among the first `count` events of all keys."""
        codes = np.searchsorted(self._keys, keys)
        has_events = np.append(self._keys, -1)[codes] == keys
        offsets = np.where(has_events, count, 0).astype(np.int64)
        return np.searchsorted(self._stamps, codes * (len(self._all_times) + 1) + offsets)
