import re
import shlex
import shutil
from pathlib import Path

TUTORIAL = (Path(__file__).parents[2] / "docs/guide/tutorial-paper.md").read_text()


def test_three_commands_take_two_cohorts_to_a_manuscript(data, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (settings,) = re.findall(r"```toml\n(.*?)```", TUTORIAL, re.DOTALL)
    for name, text in {"rotterdam": settings.partition("[[comparator]]")[0], "gbsg": settings}.items():
        Path(name).mkdir()
        shutil.copyfile(data / "studies" / name / "data.csv", f"{name}/data.csv")
        Path(name, "cohort.toml").write_text(text)
    runs = [cli(*shlex.split(command)) for command in re.findall(r"^prognosa (.*)", TUTORIAL, re.MULTILINE)]
    assert [run.status for run in runs] == [0, 0, 0]
    for shown in re.findall(r"```text\n(.*?)\n```", TUTORIAL, re.DOTALL):
        assert shown in runs[-1].out
    for file in ["report.docx", *re.findall(r"`((?:tables|figures)/\S+)`", TUTORIAL)]:
        assert Path("validation", file).stat().st_size
