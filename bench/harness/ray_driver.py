"""Times the server at RAY_ADDRESS through Ray's own client. Arguments: the command, a batch size, a sample count."""

import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from ray.job_submission import JobStatus, JobSubmissionClient

command, count, samples = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
client = JobSubmissionClient()


def seconds_until_success(start, look):
    # The pause grows with the wait, so that polling neither rounds a short time up nor slows a long one.
    statuses = look()
    while not all(status.is_terminal() for status in statuses):
        time.sleep((time.perf_counter() - start) / 50)
        statuses = look()
    assert set(statuses) == {JobStatus.SUCCEEDED}, statuses
    return time.perf_counter() - start


def one():
    start = time.perf_counter()
    job = client.submit_job(entrypoint=command)
    return seconds_until_success(start, lambda: [client.get_job_status(job)])


def batch():
    start = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        jobs = set(pool.map(lambda _: client.submit_job(entrypoint=command), range(count)))
    assert len(jobs) == count
    return seconds_until_success(start, lambda: [x.status for x in client.list_jobs() if x.submission_id in jobs])


one()
print(json.dumps({"ms": 1000 * statistics.median(one() for _ in range(samples)), "perSecond": count / batch()}))
