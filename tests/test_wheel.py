import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_wheel_built_after_the_demo_holds_the_package_alone(tmp_path):
    shutil.copytree(
        ROOT / "qmlcp", tmp_path / "qmlcp", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "qmlcp-demo").mkdir()
    (tmp_path / "qmlcp-demo" / "certificate.html").write_text("a certificate")
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.split("/")[0] for name in names} == {"qmlcp"}
    assert {"qmlcp/hardware/builtin/ion_trap.toml", "qmlcp/service/templates/upload.html"} < names
