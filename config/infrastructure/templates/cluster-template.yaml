# A highly available cluster on the PoolHosts of its namespace. VIRTUAL_IP is an unused IPv4 address on their network.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=10.244.0.0/16}"]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: PoolCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateControlPlane
    name: "${CLUSTER_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  controlPlaneEndpoint:
    host: "${VIRTUAL_IP}"
    port: 6443
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolMachineTemplate
metadata:
  name: "${CLUSTER_NAME}"
spec:
  template:
    spec:
      # keepalived writes this by itself.
      cleanupCommands: [rm -f /etc/iproute2/rt_addrprotos.d/keepalived.conf]
---
apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-scripts"
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
stringData:
  equip.sh: |
    # equip.sh VERSION [keepalived]: installs what the host lacks, on Debian or Ubuntu. A wipe leaves the packages.
    set -eu
    export DEBIAN_FRONTEND=noninteractive
    version=$1
    shift
    install() {
      for _ in $(seq 30); do apt-get update && break; sleep 10; done
      apt-get install -o DPkg::Lock::Timeout=600 --yes --allow-downgrades --allow-change-held-packages "$@"
    }
    for program in curl "$@"; do
      command -v "$program" >/dev/null || install "$program"
    done
    if ! command -v containerd >/dev/null; then
      install containerd
      containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >/etc/containerd/config.toml
      systemctl restart containerd
    fi
    if [ "$(kubeadm version --output short 2>/dev/null)" != "$version" ]; then
      source=https://pkgs.k8s.io/core:/stable:/$(echo "$version" | cut -d. -f1,2)/deb
      number=$(echo "$version" | cut -c2-)
      mkdir -p /etc/apt/keyrings
      curl --fail --silent --show-error --location --output /etc/apt/keyrings/kubernetes.asc "$source/Release.key"
      echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $source/ /" >/etc/apt/sources.list.d/kubernetes.list
      install "kubeadm=$number-*" "kubelet=$number-*" "kubectl=$number-*"
      apt-mark hold kubeadm kubelet kubectl
    fi
    mkdir -p /etc/modules-load.d /etc/sysctl.d
    printf '%s\n' overlay br_netfilter | tee /etc/modules-load.d/kubernetes.conf | xargs modprobe --all || true
    echo net.ipv4.ip_forward=1 | tee /etc/sysctl.d/90-kubernetes.conf | sysctl --load -
  virtual-ip.sh: |
    # virtual-ip.sh ADDRESS: has one of the hosts whose API server is ready hold that address.
    set -eu
    device=$(ip -o route show to match "$1" scope link | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
    [ -n "$device" ] || { echo "$1 is on none of this host's networks" >&2; exit 1; }
    cat >/run/virtual-ip.conf <<END
    global_defs {
      script_user root
    }
    vrrp_script ready {
      script "$(command -v curl) --silent --fail --insecure --noproxy 127.0.0.1 --output /dev/null https://127.0.0.1:6443/readyz"
      interval 2
      fall 3
      rise 1
      init_fail
    }
    vrrp_instance api {
      interface $device
      virtual_router_id $(echo "$1" | cut -d. -f4)
      nopreempt
      virtual_ipaddress {
        $1/32
      }
      track_script {
        ready
      }
    }
    END
    exec keepalived --dont-fork --log-console --vrrp --use-file /run/virtual-ip.conf --pid /run/virtual-ip.pid --vrrp_pid /run/virtual-ip-vrrp.pid
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: QuorateControlPlane
metadata:
  name: "${CLUSTER_NAME}"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: PoolMachineTemplate
        name: "${CLUSTER_NAME}"
  rollout:
    # 0 does without a spare host, and needs three replicas.
    maxSurge: ${MAX_SURGE:=1}
  kubeadmConfigSpec:
    files:
      - path: /opt/pool/equip.sh
        contentFrom: {secret: {name: "${CLUSTER_NAME}-scripts", key: equip.sh}}
      - path: /opt/pool/virtual-ip.sh
        contentFrom: {secret: {name: "${CLUSTER_NAME}-scripts", key: virtual-ip.sh}}
      - path: /etc/systemd/system/virtual-ip.service
        content: |
          [Unit]
          Description=The virtual IP of the Kubernetes API
          Wants=network-online.target
          After=network-online.target
          [Service]
          ExecStart=/bin/sh /opt/pool/virtual-ip.sh ${VIRTUAL_IP}
          Restart=always
          RestartSec=5
          [Install]
          WantedBy=multi-user.target
    preKubeadmCommands:
      - sh /opt/pool/equip.sh "{{ ds.meta_data.kubernetes_version }}" keepalived || exit 1
      - systemctl enable --now virtual-ip.service
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      files:
        - path: /opt/pool/equip.sh
          contentFrom: {secret: {name: "${CLUSTER_NAME}-scripts", key: equip.sh}}
      preKubeadmCommands:
        - sh /opt/pool/equip.sh "{{ ds.meta_data.kubernetes_version }}" || exit 1
        - systemctl enable kubelet.service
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
        kind: PoolMachineTemplate
        name: "${CLUSTER_NAME}"
