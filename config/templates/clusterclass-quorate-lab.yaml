# For Quorate's lab. For another infrastructure provider, swap the two Lab kinds for its own, and take the
# QuorateControlPlaneTemplate's spec from that provider's cluster template.
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: quorate-lab
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: LabClusterTemplate
      name: quorate-lab
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta1
      kind: QuorateControlPlaneTemplate
      name: quorate-lab
    machineInfrastructure:
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: LabMachineTemplate
        name: quorate-lab
    deletion:
      nodeDrainTimeoutSeconds: 600
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            name: quorate-lab
        infrastructure:
          templateRef:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
            kind: LabMachineTemplate
            name: quorate-lab
  variables:
    - name: etcdPlacement
      required: true
      schema:
        openAPIV3Schema:
          description: Whether etcd runs on the control-plane hosts or on Machines of its own.
          type: string
          enum: [stacked, dedicated]
          default: stacked
          x-kubernetes-validations:
            - rule: self == oldSelf
              message: etcd cannot be moved once the cluster exists
    - name: dedicatedEtcdReplicas
      required: true
      schema:
        openAPIV3Schema:
          description: The number of members of a dedicated etcd.
          type: integer
          enum: [1, 3, 5, 7, 9]
          default: 3
  patches:
    - name: dedicatedEtcd
      enabledIf: '{{ eq .etcdPlacement "dedicated" }}'
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta1
            kind: QuorateControlPlaneTemplate
            matchResources:
              controlPlane: true
          jsonPatches:
            - op: add
              path: /spec/template/spec/etcd
              valueFrom:
                template: |
                  dedicated:
                    replicas: {{ .dedicatedEtcdReplicas }}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabClusterTemplate
metadata:
  name: quorate-lab
spec:
  template:
    spec: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: LabMachineTemplate
metadata:
  name: quorate-lab
spec:
  template:
    spec: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: QuorateControlPlaneTemplate
metadata:
  name: quorate-lab
spec:
  template:
    spec:
      rollout:
        maxSurge: 1
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: quorate-lab
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          imagePullPolicy: IfNotPresent
