#!/bin/bash
# The driver as a job of its own, for sites that end long processes on their login nodes:
#   sbatch cluster/driver.sbatch studies/satl_rates.yaml --cluster slurm
# Two minutes before its time is up, it saves and cancels its workers. Submit it again to go on.
#SBATCH --job-name=orchestrator-driver
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --output=orchestrator-driver-%j.log

# The workers' jobs must not inherit this job's size.
unset SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_CPUS_PER_TASK
exec orchestrator submit "$@"
