"""`graphshuffle dgl-tools`"""

from pathlib import Path


def dgl_tools() -> None:
    """Print the folder of the stand-ins for DGL's scripts."""
    print(Path(__file__).resolve().parents[1] / "dropin" / "scripts")
