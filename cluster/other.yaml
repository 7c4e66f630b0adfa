# Any other Dask cluster class, by its import path. `options` are its arguments.
# This one is PBS; the rest of dask-jobqueue (SGE, LSF, HTCondor...) is written the same way.
cluster: dask_jobqueue.PBSCluster
jobs: 4
options:
  cores: 8
  memory: 32GB
  walltime: "04:00:00"

# SSH (pip install asyncssh). The first host runs the scheduler.
# cluster: distributed.SSHCluster
# certificates: {ca_file: ca.pem, cert: dask.pem, key: dask.key}    # at one path on every host
# options:
#   hosts: [head, node1, node2]

# Kubernetes (pip install dask-kubernetes). The image must hold this release of the package.
# cluster: dask_kubernetes.operator.KubeCluster
# workers: 16
# tls: false                  # the scheduler is then open to everything on the pod network
# options:
#   name: krr
#   image: registry.example.org/krr-orchestrator:1.0.0

# Dask Gateway (pip install dask-gateway), which brings its own TLS.
# cluster: dask_gateway.GatewayCluster
# adapt: {minimum: 0, maximum: 50}
# options:
#   address: https://gateway.example.org

# A scheduler that is already running with TLS. Without TLS, --cluster tcp://HOST:8786 is enough.
# cluster: tls://scheduler.example.org:8786
# certificates: {ca_file: ca.pem, cert: client.pem, key: client.key}
