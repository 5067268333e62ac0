"""Ray's own client against the rest of the contract, and against the flaws of Ray's that Troupe leaves out."""

import asyncio
import zipfile

import pytest
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient
from ray_client_check import ADDRESS, IDLE, fresh_id, jobs  # noqa: F401


def tail(jobs, job):
    async def follow():
        return "".join([chunk async for chunk in jobs.client.tail_job_logs(job)])

    return asyncio.run(asyncio.wait_for(follow(), 60))


def test_wrong_token_is_an_authentication_error():
    with pytest.raises(AuthenticationError):
        JobSubmissionClient(ADDRESS, headers={"Authorization": "Bearer wrong"})


@pytest.mark.parametrize("odd", ["a b+c:d@e.f", "作业-é", "100%"])
def test_unusual_ids_work_everywhere(jobs, odd):
    job = jobs.succeed("echo ran", submission_id=fresh_id() + odd)
    assert tail(jobs, job) == jobs.client.get_job_logs(job) == f"Running entrypoint for job {job}: echo ran\nran\n"
    assert jobs.client.delete_job(job) is True


def test_label_selectors(jobs):
    jobs.succeed("true", entrypoint_label_selector={"zone": "in(east, west)", "tier": "!gold"})
    info = jobs.finish(jobs.submit("true", entrypoint_label_selector={"zone": "north"}))
    assert (info.status, info.error_type) == (JobStatus.FAILED, "JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE")


def test_the_head_nodes_resource_is_always_there(jobs):
    jobs.succeed("true", entrypoint_resources={"node:__internal_head__": 0.001})


def test_stopping_a_queued_job_cancels_it(jobs):
    jobs.start(IDLE, entrypoint_resources={"licence": 1})
    queued = jobs.submit("echo ran", entrypoint_resources={"licence": 1})
    assert jobs.client.stop_job(queued) is True
    assert jobs.finish(queued).status == JobStatus.STOPPED
    assert jobs.client.get_job_logs(queued) == ""


def test_a_log_that_is_not_utf8_and_a_line_above_the_clients_frame_limit(jobs):
    job = jobs.submit(r"printf 'a\377b\r\n'; head -c 6000000 /dev/zero | tr '\0' x; exit 3")
    text = tail(jobs, job)
    assert text == jobs.client.get_job_logs(job)
    assert text.split("\n", 1)[1] == "a\ufffdb\r\n" + "x" * 6_000_000
    assert jobs.client.get_job_info(job).driver_exit_code == 3


def test_each_job_has_its_own_copy_with_modes_kept(jobs, tmp_path):
    script = tmp_path / "run.sh"
    script.write_text(f"#!/bin/sh\n# {fresh_id()}\ntest ! -e made && touch made\n")
    script.chmod(0o755)
    for _ in range(2):
        jobs.succeed("./run.sh", runtime_env={"working_dir": str(tmp_path)})


def test_py_modules_and_config(jobs, tmp_path):
    (tmp_path / "greeting").mkdir()
    (tmp_path / "greeting" / "__init__.py").write_text("WORD = 'hello'\n")
    runtime_env = {"py_modules": [str(tmp_path / "greeting")], "config": {"setup_timeout_seconds": 60}}
    job = jobs.succeed("python -c 'import greeting; print(greeting.WORD)'", runtime_env=runtime_env)
    assert "hello" in jobs.lines(job)


def write_wheel(path, word):
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("greeting.py", f"WORD = {word!r}\n")
        wheel.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeting-1.0.dist-info/RECORD", "")


def test_a_rebuilt_wheel_is_installed_with_pip_settings(jobs, tmp_path):
    wheel = tmp_path / "greeting-1.0-py3-none-any.whl"
    pip = {"packages": ["pip"], "pip_check": False, "pip_install_options": ["--no-index"]}
    for word in ["first", "second"]:
        write_wheel(wheel, word)
        runtime_env = {"py_modules": [str(wheel)], "pip": pip}
        job = jobs.succeed("python -c 'import greeting; print(greeting.WORD)'", runtime_env=runtime_env)
        assert word in jobs.lines(job)


@pytest.mark.parametrize(
    "runtime_env, named",
    [({"env_var": {"A": "b"}}, "runtime_env.env_var "), ({"conda": "base"}, "runtime_env.conda ")],
)
def test_a_setting_that_would_be_ignored_is_refused_by_name(jobs, runtime_env, named):
    with pytest.raises(RuntimeError, match=named):
        jobs.submit("true", runtime_env=runtime_env)
