"""The folder to give GraphStorm as its DGL tool path. `graphshuffle dgl-tools` prints it."""
