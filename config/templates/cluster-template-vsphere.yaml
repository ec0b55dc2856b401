# For the vSphere provider. docs/providers.md says what it needs, and how far it has been run.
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
    kind: VSphereCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateControlPlane
    name: "${CLUSTER_NAME}"
---
apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-vcenter"
stringData:
  username: |-
    ${VSPHERE_USERNAME}
  password: |-
    ${VSPHERE_PASSWORD}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  server: "${VSPHERE_SERVER}"
  thumbprint: "${VSPHERE_TLS_THUMBPRINT}"
  identityRef:
    kind: Secret
    name: "${CLUSTER_NAME}-vcenter"
  controlPlaneEndpoint:
    host: "${CONTROL_PLANE_ENDPOINT_IP}"
    port: 6443
  # With its feature gate NodeAntiAffinity, the provider would otherwise clone no VM for a control plane that is
  # not a KubeadmControlPlane.
  disableClusterModule: true
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: "${CLUSTER_NAME}"
spec:
  template:
    spec:
      server: "${VSPHERE_SERVER}"
      datacenter: "${VSPHERE_DATACENTER}"
      datastore: "${VSPHERE_DATASTORE}"
      resourcePool: "${VSPHERE_RESOURCE_POOL}"
      folder: "${VSPHERE_FOLDER}"
      template: "${VSPHERE_TEMPLATE}"
      numCPUs: 2
      memoryMiB: 8192
      network:
        devices:
          # A member whose address changes is replaced, so leases must be stable.
          - networkName: "${VSPHERE_NETWORK}"
            dhcp4: true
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
        kind: VSphereMachineTemplate
        name: "${CLUSTER_NAME}"
  kubeadmConfigSpec:
    users:
      - name: capi
        sudo: ALL=(ALL) NOPASSWD:ALL
        shell: /bin/bash
        sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY}"]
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
    preKubeadmCommands:
      - hostnamectl set-hostname "{{ local_hostname }}"
      - echo "127.0.0.1 {{ local_hostname }}" >>/etc/hosts
    files:
      # admin.conf serves on every host, the first included.
      - path: /etc/kubernetes/manifests/kube-vip.yaml
        content: |
          apiVersion: v1
          kind: Pod
          metadata:
            name: kube-vip
            namespace: kube-system
          spec:
            hostNetwork: true
            hostAliases:
              - {ip: 127.0.0.1, hostnames: [kubernetes]}
            containers:
              - name: kube-vip
                image: ${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v0.6.4}
                args: [manager]
                env:
                  - {name: address, value: "${CONTROL_PLANE_ENDPOINT_IP}"}
                  - {name: port, value: "6443"}
                  - {name: vip_cidr, value: "32"}
                  - {name: vip_arp, value: "true"}
                  - {name: vip_leaderelection, value: "true"}
                  - {name: cp_enable, value: "true"}
                  - {name: cp_namespace, value: kube-system}
                securityContext:
                  capabilities:
                    add: [NET_ADMIN, NET_RAW]
                volumeMounts:
                  - {name: kubeconfig, mountPath: /etc/kubernetes/admin.conf, readOnly: true}
            volumes:
              - name: kubeconfig
                hostPath: {path: /etc/kubernetes/admin.conf, type: File}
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
          sshAuthorizedKeys: ["${VSPHERE_SSH_AUTHORIZED_KEY}"]
      joinConfiguration:
        nodeRegistration:
          name: "{{ local_hostname }}"
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
      preKubeadmCommands:
        - hostnamectl set-hostname "{{ local_hostname }}"
        - echo "127.0.0.1 {{ local_hostname }}" >>/etc/hosts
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
        kind: VSphereMachineTemplate
        name: "${CLUSTER_NAME}"
