# A control plane as pods in the management cluster, with etcd on three volumes, and a worker. It needs a default StorageClass
# and a load balancer. For another infrastructure provider, swap the Lab kinds for its own.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: LabCluster
    name: demo
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateHostedControlPlane
    name: demo
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: QuorateHostedControlPlane
metadata:
  name: demo
spec:
  replicas: 2
  version: v1.33.4
  expose:
    type: LoadBalancer
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabCluster
metadata:
  name: demo
spec:
  noEndpoint: true
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabMachineTemplate
metadata:
  name: demo
spec:
  template:
    spec: {}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: demo-workers
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: demo-workers
spec:
  clusterName: demo
  replicas: 1
  selector: {}
  template:
    spec:
      clusterName: demo
      version: v1.33.4
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: demo-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: LabMachineTemplate
        name: demo
