"""Cut a large graph into DistDGL parts: fast, on many ranks, in bounded memory."""
