# A ClusterVersion as one would have written it for Kubernetes 1.16 and etcd 3.4, with the images of today.
apiVersion: tenancy.x-k8s.io/v1alpha1
kind: ClusterVersion
metadata: {name: old}
spec:
  etcd:
    metadata: {name: etcd}
    statefulset:
      metadata: {name: etcd}
      spec:
        serviceName: store
        selector: {matchLabels: {part: store}}
        template:
          metadata: {labels: {part: store}}
          spec:
            containers:
              - name: store
                image: registry.k8s.io/etcd:3.6.5-0
                env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
                command: [etcd, --name, $(POD), --data-dir, /data]
                args:
                  - --advertise-client-urls=https://$(POD).store:2379
                  - --initial-advertise-peer-urls=https://$(POD).store:2380
                  - --listen-client-urls=https://0.0.0.0:2379
                  - --listen-peer-urls=https://0.0.0.0:2380
                  - --client-cert-auth
                  - --trusted-ca-file=/ca/tls.crt
                  - --cert-file=/own/tls.crt
                  - --key-file=/own/tls.key
                  - --peer-client-cert-auth
                  - --peer-trusted-ca-file=/ca/tls.crt
                  - --peer-cert-file=/own/tls.crt
                  - --peer-key-file=/own/tls.key
                readinessProbe:
                  periodSeconds: 3
                  timeoutSeconds: 20
                  exec:
                    command:
                      - /bin/sh
                      - -ec
                      - ETCDCTL_API=3 etcdctl endpoint health --endpoints 'https://store:2379' --cacert /ca/tls.crt --cert /own/tls.crt --key /own/tls.key
                volumeMounts: [{name: ca, mountPath: /ca}, {name: own, mountPath: /own}]
            volumes: [{name: ca, secret: {secretName: root-ca}}, {name: own, secret: {secretName: etcd-ca}}]
    service:
      metadata:
        name: store
        annotations: {service.alpha.kubernetes.io/tolerate-unready-endpoints: "true"}
      spec: {clusterIP: None, selector: {part: store}}
  apiServer:
    statefulset:
      spec:
        selector: {matchLabels: {part: api}}
        updateStrategy: {type: OnDelete}
        template:
          metadata: {labels: {part: api}}
          spec:
            terminationGracePeriodSeconds: 5
            containers:
              - name: api
                image: registry.k8s.io/kube-apiserver:v1.34.3
                command: [kube-apiserver]
                args:
                  - --apiserver-count=1
                  - --endpoint-reconciler-type=master-count
                  - --insecure-port=0
                  - --kubelet-https=true
                  - --logtostderr
                  - --runtime-config=api/all
                  - --authorization-mode=RBAC
                  - --client-ca-file=/ca/tls.crt
                  - --etcd-cafile=/ca/tls.crt
                  - --etcd-certfile=/own/tls.crt
                  - --etcd-keyfile=/own/tls.key
                  - --etcd-servers=https://etcd-0.store:2379
                  - --service-account-key-file=/tokens/tls.crt
                  - --service-cluster-ip-range=10.40.0.0/16
                  - --tls-cert-file=/own/tls.crt
                  - --tls-private-key-file=/own/tls.key
                resources: {requests: {cpu: 0.01}}
                readinessProbe: {periodSeconds: 2, timeoutSeconds: 20, httpGet: {scheme: HTTPS, port: 6443, path: /healthz}}
                volumeMounts: [{name: ca, mountPath: /ca}, {name: own, mountPath: /own}, {name: tokens, mountPath: /tokens}]
            volumes:
              - {name: ca, secret: {secretName: root-ca}}
              - {name: own, secret: {secretName: apiserver-ca}}
              - {name: tokens, secret: {secretName: serviceaccount-rsa}}
    service:
      apiVersion: apps/v1
      kind: Service
      metadata: {name: api}
      spec: {type: NodePort, selector: {part: api}, ports: [{port: 6443}]}
  controllerManager:
    # These two belong one level down.
    apiVersion: apps/v1
    kind: StatefulSet
    statefulset:
      spec:
        selector: {matchLabels: {part: controllers}}
        template:
          metadata: {labels: {part: controllers}}
          spec:
            containers:
              - name: controllers
                image: registry.k8s.io/kube-controller-manager:v1.34.3
                command:
                  - kube-controller-manager
                  - --experimental-cluster-signing-duration
                  - 24h
                  - --kubeconfig=/own/controller-manager-kubeconfig
                  - --leader-elect=false
                  - --root-ca-file=/ca/tls.crt
                  - --service-account-private-key-file=/tokens/tls.key
                  - --use-service-account-credentials
                readinessProbe: {periodSeconds: 2, timeoutSeconds: 20, httpGet: {port: 10252, path: /healthz}}
                volumeMounts: [{name: ca, mountPath: /ca}, {name: own, mountPath: /own}, {name: tokens, mountPath: /tokens}]
            volumes:
              - {name: ca, secret: {secretName: root-ca}}
              - {name: own, secret: {secretName: controller-manager-kubeconfig}}
              - {name: tokens, secret: {secretName: serviceaccount-rsa}}
