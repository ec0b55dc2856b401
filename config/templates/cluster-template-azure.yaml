# For the Azure provider. docs/providers.md says what it needs, and how far it has been run.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AzureCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateControlPlane
    name: "${CLUSTER_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  subscriptionID: "${AZURE_SUBSCRIPTION_ID}"
  location: "${AZURE_LOCATION}"
  resourceGroup: "${CLUSTER_NAME}"
  # An AzureClusterIdentity of yours, in the same namespace.
  identityRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: AzureClusterIdentity
    name: "${CLUSTER_IDENTITY_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      vmSize: "${AZURE_CONTROL_PLANE_MACHINE_TYPE}"
      sshPublicKey: "${AZURE_SSH_PUBLIC_KEY_B64}"
      osDisk:
        osType: Linux
        diskSizeGB: 64
      dataDisks:
        - nameSuffix: etcd
          lun: 0
          diskSizeGB: 256
      # The identity under which the cloud controller manages load balancers and routes.
      identity: UserAssigned
      userAssignedIdentities:
        - providerID: "azure://${AZURE_CLOUD_PROVIDER_IDENTITY_ID}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      vmSize: "${AZURE_NODE_MACHINE_TYPE}"
      sshPublicKey: "${AZURE_SSH_PUBLIC_KEY_B64}"
      osDisk:
        osType: Linux
        diskSizeGB: 64
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: QuorateControlPlane
metadata:
  name: "${CLUSTER_NAME}"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  etcd:
    stacked: {}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
    # etcd gets the data disk, so that it waits for no other program's writes.
    diskSetup:
      filesystems:
        - device: /dev/disk/azure/scsi1/lun0
          filesystem: ext4
          label: etcd
    mounts:
      - [LABEL=etcd, /var/lib/etcd]
    files:
      - path: /etc/kubernetes/azure.json
        permissions: "0600"
        contentFrom:
          secret:
            name: "${CLUSTER_NAME}-control-plane-azure-json"
            key: control-plane-azure.json
    clusterConfiguration:
      controllerManager:
        extraArgs:
          - name: cloud-provider
            value: external
    initConfiguration:
      nodeRegistration:
        name: "{{ local_hostname }}"
        kubeletExtraArgs:
          - name: cloud-provider
            value: external
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      files:
        - path: /etc/kubernetes/azure.json
          permissions: "0600"
          contentFrom:
            secret:
              name: "${CLUSTER_NAME}-workers-azure-json"
              key: worker-node-azure.json
      joinConfiguration:
        nodeRegistration:
          name: "{{ local_hostname }}"
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector: {}
  template:
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: "${KUBERNETES_VERSION}"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-workers"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureMachineTemplate
        name: "${CLUSTER_NAME}-workers"
