import json

from matplotlib.image import imread

from benchmarks import granade


def test_quick_mode_reports_everything_and_resumes(tmp_path, capsys):
    arguments, folder = ["--quick", "--folder", str(tmp_path)], tmp_path / "quick"
    granade.main(arguments)
    tables = (folder / "tables.md").read_text()

    for row in [
        "message-attention",
        "ising-variable-lstm",
        "always 0.5",
        "pgmpy BeliefPropagation",
    ]:
        assert f"| {row} |" in tables
    assert "nan" not in tables
    assert json.loads((folder / "bp.json").read_text())["path-5"][0]["mean_of_log"] > 14
    for figure in ["in-sample", "combined", "time"]:
        assert imread(folder / f"granade-{figure}.png").std() > 0

    capsys.readouterr()
    (folder / "combined-message-gru-seed1.json").unlink()
    granade.main(arguments)

    measured = [line for line in capsys.readouterr().out.splitlines() if "measuring" in line]
    assert measured == ["measuring combined-message-gru-seed1"]
    assert (folder / "tables.md").read_text() == tables
