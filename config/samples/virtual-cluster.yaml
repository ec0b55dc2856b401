# A Kubernetes API with no nodes, behind a node port. It needs a default StorageClass, as `quorate-lab up --full` has.
apiVersion: tenancy.x-k8s.io/v1alpha1
kind: VirtualCluster
metadata:
  name: demo
spec:
  clusterVersionName: v1-34
  serviceCidr: 10.128.0.0/16
---
apiVersion: tenancy.x-k8s.io/v1alpha1
kind: ClusterVersion
metadata:
  name: v1-34
spec:
  etcd:
    service:
      metadata: {name: etcd}
      spec:
        clusterIP: None
        publishNotReadyAddresses: true
        selector: {app: etcd}
    statefulset:
      spec:
        replicas: 1
        podManagementPolicy: Parallel
        selector: {matchLabels: {app: etcd}}
        volumeClaimTemplates:
          - metadata: {name: data}
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 4Gi}}}
        template:
          metadata: {labels: {app: etcd}}
          spec:
            automountServiceAccountToken: false
            containers:
              - name: etcd
                image: registry.k8s.io/etcd:3.6.5-0
                env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
                command:
                  - etcd
                  - --name=$(POD)
                  - --data-dir=/data/etcd
                  - --advertise-client-urls=https://$(POD).etcd:2379
                  - --initial-advertise-peer-urls=https://$(POD).etcd:2380
                  - --listen-client-urls=https://0.0.0.0:2379
                  - --listen-metrics-urls=http://0.0.0.0:2381
                  - --listen-peer-urls=https://0.0.0.0:2380
                  - --client-cert-auth
                  - --trusted-ca-file=/pki/ca.crt
                  - --cert-file=/pki/tls.crt
                  - --key-file=/pki/tls.key
                  - --peer-client-cert-auth
                  - --peer-trusted-ca-file=/pki/ca.crt
                  - --peer-cert-file=/pki/tls.crt
                  - --peer-key-file=/pki/tls.key
                readinessProbe: {httpGet: {port: 2381, path: /readyz}, periodSeconds: 2, timeoutSeconds: 15}
                volumeMounts: [{name: pki, mountPath: /pki}, {name: data, mountPath: /data}]
            volumes:
              - name: pki
                projected:
                  sources:
                    - secret: {name: etcd-ca}
                    - secret: {name: root-ca, items: [{key: tls.crt, path: ca.crt}]}
  apiServer:
    service:
      metadata: {name: apiserver}
      spec:
        type: NodePort
        ports: [{port: 6443}]
        selector: {app: apiserver}
    statefulset:
      spec:
        selector: {matchLabels: {app: apiserver}}
        template:
          metadata: {labels: {app: apiserver}}
          spec:
            automountServiceAccountToken: false
            containers:
              - name: apiserver
                image: registry.k8s.io/kube-apiserver:v1.34.3
                command:
                  - kube-apiserver
                  - --authorization-mode=Node,RBAC
                  - --client-ca-file=/pki/ca.crt
                  - --tls-cert-file=/pki/tls.crt
                  - --tls-private-key-file=/pki/tls.key
                  - --etcd-servers=https://etcd-0.etcd:2379
                  - --etcd-cafile=/pki/ca.crt
                  - --etcd-certfile=/pki/tls.crt
                  - --etcd-keyfile=/pki/tls.key
                  - --service-account-issuer=https://kubernetes.default.svc
                  - --service-account-key-file=/pki/tokens.key
                  - --service-account-signing-key-file=/pki/tokens.key
                readinessProbe: {httpGet: {scheme: HTTPS, port: 6443, path: /readyz}, periodSeconds: 2, timeoutSeconds: 15}
                volumeMounts: [{name: pki, mountPath: /pki}]
            volumes:
              - name: pki
                projected:
                  sources:
                    - secret: {name: apiserver-ca}
                    - secret: {name: root-ca, items: [{key: tls.crt, path: ca.crt}]}
                    - secret: {name: serviceaccount-rsa, items: [{key: tls.key, path: tokens.key}]}
  controllerManager:
    statefulset:
      spec:
        selector: {matchLabels: {app: controller-manager}}
        template:
          metadata: {labels: {app: controller-manager}}
          spec:
            automountServiceAccountToken: false
            containers:
              - name: controller-manager
                image: registry.k8s.io/kube-controller-manager:v1.34.3
                command:
                  - kube-controller-manager
                  - --kubeconfig=/pki/controller-manager-kubeconfig
                  - --authentication-kubeconfig=/pki/controller-manager-kubeconfig
                  - --authorization-kubeconfig=/pki/controller-manager-kubeconfig
                  - --root-ca-file=/pki/ca.crt
                  - --service-account-private-key-file=/pki/tokens.key
                  - --use-service-account-credentials
                readinessProbe: {httpGet: {scheme: HTTPS, port: 10257, path: /healthz}, periodSeconds: 2, timeoutSeconds: 15}
                volumeMounts: [{name: pki, mountPath: /pki}]
            volumes:
              - name: pki
                projected:
                  sources:
                    - secret: {name: controller-manager-kubeconfig}
                    - secret: {name: root-ca, items: [{key: tls.crt, path: ca.crt}]}
                    - secret: {name: serviceaccount-rsa, items: [{key: tls.key, path: tokens.key}]}
