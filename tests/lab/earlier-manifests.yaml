# Every field of the 2021 CRD.
apiVersion: etcdcluster.cluster.x-k8s.io/v1alpha3
kind: EtcdadmCluster
metadata:
  name: from-2021
spec:
  replicas: 3
  version: v1.19.8
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
    kind: VSphereMachineTemplate
    name: etcd
    namespace: default
    fieldPath: spec
    resourceVersion: "1"
    uid: 00000000-0000-0000-0000-000000000000
  etcdadmConfigSpec:
    version: 3.4.9
    preEtcdadmCommands: ['hostname "{{ ds.meta_data.hostname }}"']
    postEtcdadmCommands: [date]
    users:
      - name: ops
        gecos: ""
        groups: adm, wheel
        homeDir: /home/ops
        inactive: false
        lockPassword: true
        passwd: "!"
        primaryGroup: ops
        shell: /bin/sh
        sshAuthorizedKeys: [ssh-ed25519 AAAA]
        sudo: ALL=(ALL) NOPASSWD:ALL
---
# Every field that aws/etcdadm-controller has since added.
apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1
kind: EtcdadmCluster
metadata:
  name: from-today
spec:
  replicas: 5
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: VSphereMachineTemplate
    name: etcd
  etcdadmConfigSpec:
    format: cloud-config
    etcdadmBuiltin: true
    etcdadmInstallCommands: ["true"]
    cipherSuites: TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    cloudInitConfig:
      version: v3.5.16-eks-1-31-7
      installDir: /usr/bin
      etcdReleaseURL: https://releases.example/etcd-linux-amd64-v3.5.16.tar.gz
    files:
      - {path: /a, owner: "root:root", permissions: "0640", encoding: gzip+base64, append: true, content: H4sI}
      - {path: /b, contentFrom: {secret: {name: files, key: b}}}
    users:
      - {name: ops, passwdFrom: {secret: {name: users, key: ops}}}
    ntp: {enabled: true, servers: [time.example]}
    proxy: {httpProxy: "proxy.example:3128", httpsProxy: "proxy.example:3128", noProxy: [localhost]}
    registryMirror: {endpoint: "mirror.example:443", caCert: PEM}
    certBundles: [{name: corporate, data: PEM}]
    bottlerocketConfig:
      etcdImage: etcd:v3.5.16
      bootstrapImage: bootstrap
      pauseImage: pause
      adminImage: admin
      controlImage: control
      customHostContainers: [{name: a, image: a, superpowered: true, userData: a}]
      customBootstrapContainers: [{name: b, image: b, mode: once, essential: true, userData: b}]
      kernel: {sysctlSettings: {vm.swappiness: "0"}}
      boot: {bootKernelParameters: {console: [tty0]}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: EtcdadmConfig
metadata:
  name: from-today
spec:
  etcdadmBuiltin: true
  cloudInitConfig: {version: 3.5.7}
