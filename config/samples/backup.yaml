# Three etcd members that are backed up every six hours, and one snapshot now. The bucket is that of `quorate-lab up --s3`.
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
apiVersion: v1
kind: Secret
metadata:
  name: demo-s3
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
stringData:
  AWS_ACCESS_KEY_ID: lab
  AWS_SECRET_ACCESS_KEY: only-for-the-lab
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
  backup:
    schedule: "0 */6 * * *"
    retention:
      count: 28
    store:
      s3:
        endpoint: http://10.77.0.1:16480
        bucket: snapshots
        secretName: demo-s3
      # A snapshot holds every Secret of its cluster. Outside the lab, use `encryption` instead: see docs/backup.md.
      unencrypted: true
---
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdSnapshot
metadata:
  name: demo-first
spec:
  clusterName: demo
