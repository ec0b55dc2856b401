# The six hosts of `quorate-lab up --full`, a cluster on them with three control-plane hosts and a worker, and an autoscaler.
# For your own hosts, see docs/pool.md.
apiVersion: v1
kind: Secret
metadata:
  name: pool-login
stringData:
  password: lab-password
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolHost
metadata: {name: pool-1}
spec: {address: 10.77.201.1, user: ops, secretName: pool-login}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolHost
metadata: {name: pool-2}
spec: {address: 10.77.201.2, user: ops, secretName: pool-login}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolHost
metadata: {name: pool-3}
spec: {address: 10.77.201.3, user: ops, secretName: pool-login}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolHost
metadata: {name: pool-4}
spec: {address: 10.77.201.4, user: ops, secretName: pool-login}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolHost
metadata: {name: pool-5}
spec: {address: 10.77.201.5, user: ops, secretName: pool-login}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolHost
metadata: {name: pool-6}
spec: {address: 10.77.201.6, user: ops, secretName: pool-login}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: PoolCluster
    name: demo
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: QuorateControlPlane
    name: demo
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolCluster
metadata:
  name: demo
spec:
  controlPlaneEndpoint:
    host: 10.77.201.100
    port: 6443
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolMachineTemplate
metadata:
  name: demo
spec:
  template:
    spec:
      # keepalived writes this by itself.
      cleanupCommands: [rm -f /etc/iproute2/rt_addrprotos.d/keepalived.conf]
---
apiVersion: v1
kind: Secret
metadata:
  name: demo-scripts
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
stringData:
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
  name: demo
spec:
  replicas: 3
  version: v1.33.4
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: PoolMachineTemplate
        name: demo
  kubeadmConfigSpec:
    files:
      - path: /opt/pool/virtual-ip.sh
        contentFrom: {secret: {name: demo-scripts, key: virtual-ip.sh}}
      - path: /etc/systemd/system/virtual-ip.service
        content: |
          [Unit]
          Description=The virtual IP of the Kubernetes API
          Wants=network-online.target
          After=network-online.target
          [Service]
          ExecStart=/bin/sh /opt/pool/virtual-ip.sh 10.77.201.100
          Restart=always
          RestartSec=5
          [Install]
          WantedBy=multi-user.target
    preKubeadmCommands:
      - systemctl enable --now virtual-ip.service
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
        kind: PoolMachineTemplate
        name: demo
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: PoolAutoscaler
metadata:
  name: demo-workers
spec:
  machineDeployment: demo-workers
  maxReplicas: 3
