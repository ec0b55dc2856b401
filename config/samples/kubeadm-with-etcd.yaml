# A stock KubeadmControlPlane that follows an etcd on Machines of its own: etcd's Machines can all be replaced, and no
# API server restarts. For another infrastructure provider, swap the Lab kinds for its own.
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
    kind: KubeadmControlPlane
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
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabMachineTemplate
metadata:
  name: demo-control-plane
spec:
  template:
    spec: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: demo
spec:
  replicas: 1
  version: v1.34.3
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: LabMachineTemplate
        name: demo-control-plane
  kubeadmConfigSpec:
    clusterConfiguration:
      etcd:
        external:
          # The follower forwards these ports to members, and reads these files.
          endpoints: ["https://127.0.0.1:23791", "https://127.0.0.1:23792", "https://127.0.0.1:23793"]
          caFile: /etc/kubernetes/pki/etcd/ca.crt
          certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
          keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
    files:
      - path: /opt/quorate/follow.sh
        contentFrom:
          secret:
            name: demo-etcd-follower # the Cluster's name, then -etcd-follower
            key: follow.sh
    preKubeadmCommands:
      - bash /opt/quorate/follow.sh
