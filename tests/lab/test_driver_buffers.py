"""The size of the driver's rings."""
from driver_lab import prepare


def test_a_buffer_too_large_for_the_driver_is_refused(boot):
    result = prepare(boot()).run("sepctl record --source driver --buffer-size 1G true", check=False)
    assert result.returncode == 1 and "at most 256M" in result.stdout + result.stderr
