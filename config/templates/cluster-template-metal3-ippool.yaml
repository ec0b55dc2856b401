# For the Metal3 provider, with addresses from an IPPool.
# docs/providers.md says what it needs, and how far it has been run.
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
    kind: Metal3Cluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateControlPlane
    name: "${CLUSTER_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  # A load balancer of yours, in front of port 6443 of the control-plane hosts.
  controlPlaneEndpoint:
    host: "${CLUSTER_APIENDPOINT_HOST}"
    port: ${CLUSTER_APIENDPOINT_PORT:=6443}
  # The provider then finds each Node by its label metal3.io/uuid, and gives it its provider ID.
  cloudProviderEnabled: false
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata:
  name: "${CLUSTER_NAME}"
spec:
  template:
    spec:
      image:
        url: "${IMAGE_URL}"
        checksum: "${IMAGE_CHECKSUM}"
        checksumType: ${IMAGE_CHECKSUM_TYPE:=sha256}
        diskFormat: ${IMAGE_FORMAT:=raw}
      dataTemplate:
        name: "${CLUSTER_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3DataTemplate
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterName: "${CLUSTER_NAME}"
  networkData:
    links:
      ethernets:
        - id: main
          type: phy
          macAddress:
            fromHostInterface: "${HOST_INTERFACE}"
    networks:
      ipv4:
        - id: main
          link: main
          ipAddressFromIPPool: "${CLUSTER_NAME}"
          routes:
            - network: 0.0.0.0
              prefix: 0
              gateway:
                fromIPPool: "${CLUSTER_NAME}"
    services:
      dns: ["${DNS_SERVER}"]
---
apiVersion: ipam.metal3.io/v1alpha1
kind: IPPool
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterName: "${CLUSTER_NAME}"
  namePrefix: "${CLUSTER_NAME}"
  # A rollout needs addresses for the new hosts while the old ones run.
  pools:
    - start: "${IP_POOL_START}"
      end: "${IP_POOL_END}"
  prefix: ${IP_PREFIX}
  gateway: "${GATEWAY}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: QuorateControlPlane
metadata:
  name: "${CLUSTER_NAME}"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  etcd:
    ${ETCD_PLACEMENT:=stacked}: {}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: Metal3MachineTemplate
        name: "${CLUSTER_NAME}"
  rollout:
    # 0 does without a spare host, and needs three replicas.
    maxSurge: ${MAX_SURGE:=1}
  remediation:
    # Cleaning, writing an image and booting can outlast the default of 20 minutes.
    startupTimeoutSeconds: 3600
    # A server's reboot can take longer than the default five minutes.
    unhealthyTimeoutSeconds: 1800
  kubeadmConfigSpec:
    users:
      - name: capi
        sudo: ALL=(ALL) NOPASSWD:ALL
        shell: /bin/bash
        sshAuthorizedKeys: ["${METAL3_SSH_AUTHORIZED_KEY}"]
    initConfiguration:
      nodeRegistration:
        name: "{{ ds.meta_data.name }}"
        kubeletExtraArgs:
          - name: node-labels
            value: "metal3.io/uuid={{ ds.meta_data.uuid }}"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      users:
        - name: capi
          sudo: ALL=(ALL) NOPASSWD:ALL
          shell: /bin/bash
          sshAuthorizedKeys: ["${METAL3_SSH_AUTHORIZED_KEY}"]
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.name }}"
          kubeletExtraArgs:
            - name: node-labels
              value: "metal3.io/uuid={{ ds.meta_data.uuid }}"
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
        kind: Metal3MachineTemplate
        name: "${CLUSTER_NAME}"
