"""Imported by the fork server, so that every rank it starts is ready at once."""

from tools.forked_ranks import warm_up

warm_up()
