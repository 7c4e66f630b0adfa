# Grid Engine: pip install ".[batch]". Run this on a login node.
#   orchestrator submit studies/satl_rates.yaml --cluster sge --detach
# Status: tested on a real Grid Engine 8.1.9, with one host.
cluster: sge

jobs: 4                       # kept at this number: a job that ends is replaced
# adapt: {minimum: 0, maximum: 20}    # in place of jobs: follow the work that is left

options:                      # of dask_jobqueue.SGECluster; slurm.yaml shows those that all share
  cores: 8                    # for each job; it runs this many cells at once
  memory: 32GB                # for each job
  walltime: "04:00:00"        # longer than your longest cell
  # `cores` and `memory` reserve nothing here. These two lines do, in names that differ by site:
  job_extra_directives: ["-pe smp 8", "-S /bin/bash"]     # `qconf -spl` lists the names for -pe
  resource_spec: mem_free=4G  # usually for each core; `qconf -sc` lists the resources
  # queue: all.q
  # project: my-project
