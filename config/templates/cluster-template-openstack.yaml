# For the OpenStack provider. docs/providers.md says what it needs, and how far it has been run.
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
    kind: OpenStackCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateControlPlane
    name: "${CLUSTER_NAME}"
---
apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-cloud-config"
  labels:
    clusterctl.cluster.x-k8s.io/move: "true"
data:
  clouds.yaml: ${OPENSTACK_CLOUD_YAML_B64}
  cacert: ${OPENSTACK_CLOUD_CACERT_B64:=""}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  identityRef:
    name: "${CLUSTER_NAME}-cloud-config"
    cloudName: "${OPENSTACK_CLOUD}"
  apiServer:
    managedLoadBalancer:
      enabled: true
  externalNetwork:
    id: "${OPENSTACK_EXTERNAL_NETWORK_ID}"
  managedSubnets:
    - cidr: "${OPENSTACK_SUBNET_CIDR:=10.6.0.0/24}"
      dnsNameservers: ["${OPENSTACK_DNS_NAMESERVERS}"]
  # Add the rules that your pod network needs.
  managedSecurityGroups:
    # The provider itself opens 2379 and 2380 between control-plane hosts.
    controlPlaneNodesSecurityGroupRules:
      - name: etcd-restores-between-hosts
        direction: ingress
        etherType: IPv4
        protocol: tcp
        portRangeMin: 2378
        portRangeMax: 2378
        remoteManagedGroups: [controlplane]
      # Only for a manager that has a route to the hosts. The default admits nobody.
      - name: etcd-from-quorate
        direction: ingress
        etherType: IPv4
        protocol: tcp
        portRangeMin: 2378
        portRangeMax: 2379
        remoteIPPrefix: "${QUORATE_MANAGER_CIDR:=255.255.255.255/32}"
    # Dedicated etcd hosts are in the workers' group, and control-plane hosts are not. With stacked etcd, these can go.
    workerNodesSecurityGroupRules:
      - name: etcd-from-quorate
        direction: ingress
        etherType: IPv4
        protocol: tcp
        portRangeMin: 2378
        portRangeMax: 2379
        remoteIPPrefix: "${QUORATE_MANAGER_CIDR:=255.255.255.255/32}"
      - name: etcd-between-hosts
        direction: ingress
        etherType: IPv4
        protocol: tcp
        portRangeMin: 2378
        portRangeMax: 2380
        remoteManagedGroups: [controlplane, worker]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      flavor:
        filter:
          name: "${OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR}"
      image:
        filter:
          name: "${OPENSTACK_IMAGE_NAME}"
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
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
        kind: OpenStackMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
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
          - name: provider-id
            value: "openstack:///{{ instance_id }}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      flavor:
        filter:
          name: "${OPENSTACK_NODE_MACHINE_FLAVOR}"
      image:
        filter:
          name: "${OPENSTACK_IMAGE_NAME}"
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ local_hostname }}"
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: provider-id
              value: "openstack:///{{ instance_id }}"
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
        kind: OpenStackMachineTemplate
        name: "${CLUSTER_NAME}-workers"
