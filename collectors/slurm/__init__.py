"""Send work to a Slurm cluster."""
