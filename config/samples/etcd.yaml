# Three etcd members on Machines of their own. For another infrastructure provider, swap the two Lab kinds for its own.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: LabCluster
    name: demo
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabCluster
metadata:
  name: demo
spec: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabMachineTemplate
metadata:
  name: demo-etcd
spec:
  template:
    spec: {}
---
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: demo-etcd
  labels:
    cluster.x-k8s.io/cluster-name: demo
spec:
  replicas: 3
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: LabMachineTemplate
    name: demo-etcd
  etcdadmConfigSpec: {}
