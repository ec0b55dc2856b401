# For Quorate's lab. Apply clusterclass-quorate-lab.yaml to the same namespace first.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  topology:
    classRef:
      name: quorate-lab
    version: "${KUBERNETES_VERSION}"
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: worker
          name: workers
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - name: etcdPlacement
        value: ${ETCD_PLACEMENT:=stacked}
      - name: dedicatedEtcdReplicas
        value: ${DEDICATED_ETCD_REPLICAS:=3}
