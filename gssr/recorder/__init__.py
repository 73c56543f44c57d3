"""Recording one rank: a supervisor beside the job, with a sampler and a writer as its children."""
