import subprocess
import sys

import pytest

from tests.support.programs import require

pytestmark = [pytest.mark.xdist_group("opencode"), pytest.mark.timeout(300)]

NO_NETWORK = "--dev-bind / / --unshare-net --die-with-parent"


@pytest.mark.parametrize("scenario", ["as_member", "as_root"])
def test_the_real_opencode(scenario, tmp_path, pytestconfig):
    require("opencode")
    require("bwrap")
    script = [sys.executable, "-m", "tests.acp.with_opencode", scenario, tmp_path]
    subprocess.run(
        ["bwrap", *NO_NETWORK.split(), *script], cwd=pytestconfig.rootpath, check=True, timeout=280
    )
