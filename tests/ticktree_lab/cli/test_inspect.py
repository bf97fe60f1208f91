import json

from ticktree_lab.cli.main import run


def test_inspect_shows_how_a_file_was_understood(tmp_path, capsys):
    path = tmp_path / "dax.csv"
    path.write_text("Datum;Schluss\n31.01.2024;2,5\n30.01.2024;\n29.01.2024;1,5\n")
    assert run(["inspect", str(path), "--json"]) == 0
    out, err = capsys.readouterr()
    expected = {"rows": 2, "first_time": "2024-01-29T00:00:00Z", "first_price": 1.5}
    expected |= {"last_price": 2.5, "order": "newest first", "price_column": "Schluss"}
    assert json.loads(out).items() >= expected.items()
    assert "skipped 1 row with no price" in err

    assert run(["inspect", str(path)]) == 0
    assert capsys.readouterr().out.startswith("dax has 2 prices from 2024-01-29")
