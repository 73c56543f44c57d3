"""Run files: the only contract between recording and everything else."""
