"""The compiled part of the transdimensional sampler. `sweep.run_sweeps` is its entry point."""
