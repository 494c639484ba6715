"""Recording by thread, user and cgroup, with hardware events from either source."""
import json
import re

import pytest

from driver_lab import prepare

# Three busy programs: in a cgroup below the chosen one, in its namesake, and as another user.
SCRIPT = """
set -e
cd /tmp
groups=/sys/fs/cgroup
# As systemd would. Until a controller is enabled, the kernel gives no cgroup to perf_event.
echo +pids > $groups/cgroup.subtree_control
mkdir -p $groups/shop/till $groups/shopping
for name in inside outside users late; do cp /bin/dash $name; done
spin='while :; do :; done'
start() { exec nice -n 19 sh -c "echo \\$\\$ > $groups/$1/cgroup.procs; exec ./$2 -c '$spin'"; }
start shop/till inside & inside=$!
start shopping outside & outside=$!
nice -n 19 setpriv --reuid user ./users -c "$spin" & users=$!
late="echo \\$\\$ > $groups/shop/cgroup.procs; timeout 1 ./late -c '$spin' || :"
record="sepctl record --force -o scope.sep --source $1 -e cycles:u --by process --format json"
$record -G shop -- sh -c "$late"
$record -u user -d 0.5
$record -t $outside -d 0.5
sepctl stat -G $groups/shop/till -d 0.3 -e instructions --format json
kill $inside $outside $users
wait
sepctl stat -G shop/till -d 0.1 -e instructions --format json
rm inside outside users late scope.sep
rmdir $groups/shop/till $groups/shop $groups/shopping
echo -pids > $groups/cgroup.subtree_control
"""


@pytest.mark.statistical
@pytest.mark.parametrize("source", ["driver", pytest.param("perf", marks=pytest.mark.slow)])
def test_only_what_was_chosen_is_kept(boot, tmp_path, source):
    (tmp_path / "script").write_text(SCRIPT)
    printed = prepare(boot()).run(f"sh script {source}").stdout
    *reports, busy, empty = map(json.loads, re.split(r'^(?={"source")', printed, flags=re.M)[1:])
    assert {result["source"] for result in reports} == {source}
    assert [{row["process"] for row in result["rows"]} - {"sh", "timeout"} for result in reports] \
        == [{"inside", "late"}, {"users"}, {"outside"}]
    assert busy["rows"][0]["count"] > 100_000 and not empty["rows"][0]["count"]
