"""An integer network as adders and gates: what the parallel architecture builds and costs."""
