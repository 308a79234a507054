import pytest

from retinue import Refused
from retinue.workspace import sandbox


@pytest.mark.parametrize(
    ("present", "advice"),
    [
        (["apparmor"], "bwrap-userns-restrict"),
        (["apparmor", "container"], "--security-opt seccomp=unconfined"),
        (["container", "pod"], "securityContext"),
        ([], "user.max_user_namespaces"),
    ],
)
async def test_the_error_says_how_to_lift_what_stops_it(tmp_path, monkeypatch, present, advice):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    for name in present:
        (tmp_path / name).write_text("1\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    if "pod" in present:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setattr(sandbox, "_APPARMOR", tmp_path / "apparmor")
    monkeypatch.setattr(sandbox, "_CONTAINER_MARKS", [tmp_path / "container"])
    with pytest.raises(Refused, match=f"Permission denied.*{advice}.*Local"):
        await sandbox.check_sandbox()
