# Kubernetes, where the Dask operator is installed: pip install ".[kubernetes]".
#   orchestrator submit studies/satl_rates.yaml --cluster kubernetes
# Status: checked against the schema and code of operator 2026.3, never on a real Kubernetes.
cluster: kubernetes

workers: 16                   # pods; or adapt: {minimum: 0, maximum: 50}
tls: false                    # the operator has none: any pod can reach the scheduler

options:                      # of dask_kubernetes.operator.KubeCluster
  image: registry.example.org/krr-orchestrator:2.0.0      # this release, under the driver's Python
  resources:                  # for each pod; a worker runs one cell for each cpu
    limits: {cpu: "4", memory: 16Gi}
  # namespace: my-team
  # name: krr                 # a prefix: each run has a cluster of its own
