import pyarrow.parquet as pq

from graphshuffle.cli.main import program
from tests.ingest.reading import Graph, pairs


def test_from_an_edge_list_to_parts_and_back(write, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write("e.csv", "x;ann;bob\ny;bob;bob\nz;cy;ann\n")
    outputs = []
    for command in (
        "import e.csv graph --columns 2,1 --no-header --separator ; --drop-loops",
        "run graph out --parts 2 --method random --no-fsync",
        "verify graph out",
        "restore out out/part*/orig_nids.dgl ids.parquet --raw-ids graph",
    ):
        assert not program(command.split(), standalone_mode=False)
        outputs.append(capsys.readouterr())
    assert outputs[0].out == "Wrote 3 nodes and 2 edges to graph.\n" and "Dropped 1 loop" in outputs[0].err
    assert Graph("graph").edges() == pairs("bob-ann ann-cy")
    assert pq.read_table("ids.parquet").to_pydict() == {"id": ["bob", "ann", "cy"], "value": [0, 1, 2]}
