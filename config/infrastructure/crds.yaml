apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: poolhosts.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: PoolHost
    plural: poolhosts
    singular: poolhost
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.claim.machine
      name: Holder
      type: string
    - jsonPath: .status.facts.cpus
      name: CPUs
      type: integer
    - jsonPath: .status.facts.memory
      name: Memory
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.facts.system
      name: System
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A running host that PoolMachines of its namespace may claim. They choose by its
          labels.
        properties:
          spec:
            description: How the host is reached, and who holds it.
            properties:
              address:
                description: Its IP address or name.
                maxLength: 255
                minLength: 1
                type: string
              claim:
                description: >-
                  Set by Quorate, and removed once the host has been wiped. Leave it out of
                  manifests.
                properties:
                  id:
                    description: Tells this claim from any other, also on the host.
                    maxLength: 16384
                    pattern: ^[0-9a-f]{1,64}$
                    type: string
                  machine:
                    description: The PoolMachine.
                    maxLength: 253
                    minLength: 1
                    type: string
                  released:
                    default: false
                    description: Whether the host is to be wiped.
                    type: boolean
                required:
                - id
                - machine
                type: object
              failureDomain:
                description: What it may fail together with, such as a rack.
                maxLength: 256
                type: string
              hostKey:
                description: >-
                  Its public keys, one on a line, as ssh-keyscan prints them. If absent, it is
                  filled in at first contact.
                maxLength: 8192
                type: string
              port:
                description: sshd's port. The default is 22.
                format: int32
                maximum: 65535.0
                minimum: 1.0
                type: integer
              secretName:
                description: >-
                  A Secret with ssh-privatekey and perhaps its passphrase, or with a password.
                  sudo gets sudoPassword, or else password.
                maxLength: 253
                pattern: ^\s*[a-z0-9]([-.a-z0-9]*[a-z0-9])?\s*$
                type: string
              user:
                description: "Who logs in: root, which is the default, or a user who may run anything with sudo."
                maxLength: 128
                type: string
            required:
            - address
            - secretName
            type: object
          status:
            description: What the last probe found.
            properties:
              conditions:
                description: Reachable, Ready, Paused and, while it is claimed, Bootstrapped.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              facts:
                description: As of the last time that it answered.
                properties:
                  addresses:
                    description: >-
                      The one at which it is reached, and then its others. For a claimed host, those
                      that it had before.
                    items:
                      type: string
                    type: array
                  cpus:
                    description: How many processors it has.
                    format: int64
                    type: integer
                  hostname:
                    description: Its host name, which becomes its Node's name.
                    type: string
                  memory:
                    description: Its memory, such as 7.8Gi.
                    type: string
                  system:
                    description: Its operating system and architecture.
                    type: string
                type: object
              observedGeneration:
                description: The generation that this is about.
                format: int64
                type: integer
              occupant:
                description: Whose bootstrap data is on the host, by the host's own account.
                properties:
                  id:
                    description: Tells this claim from any other, also on the host.
                    pattern: ^[0-9a-f]{1,64}$
                    type: string
                  machine:
                    description: The PoolMachine.
                    maxLength: 253
                    minLength: 1
                    type: string
                  released:
                    description: Whether the host is to be wiped.
                    type: boolean
                required:
                - id
                - machine
                type: object
              phase:
                description: Only a host that is Free is claimed.
                enum:
                - Free
                - Claimed
                - Wiping
                - SetAside
                - Unavailable
                type: string
            type: object
        required:
        - spec
        title: PoolHost
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: poolclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: PoolCluster
    plural: poolclusters
    singular: poolcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Endpoint
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A Cluster's infrastructure on PoolHosts. Nothing is made for it.
        properties:
          spec:
            default: {}
            description: Where the API is, and what the control plane is spread over.
            properties:
              controlPlaneEndpoint:
                description: >-
                  A virtual IP, or a balancer of yours. Leave it out for a control plane that
                  brings its own.
                properties:
                  host:
                    description: An address or a name.
                    maxLength: 512
                    minLength: 1
                    type: string
                  port:
                    default: 6443
                    description: The API's port there.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                required:
                - host
                type: object
              failureDomains:
                description: >-
                  Those that the control plane is spread over. The default is all that the
                  namespace's PoolHosts name, and [] is none.
                items:
                  maxLength: 256
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
            type: object
          status:
            description: What Cluster API copies to the Cluster.
            properties:
              conditions:
                description: Ready and Paused.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              failureDomains:
                description: At most 100, by name.
                items:
                  properties:
                    controlPlane:
                      description: Whether control planes may use it.
                      type: boolean
                    name:
                      description: Its name.
                      type: string
                  type: object
                type: array
              initialization:
                description: Whether Machines may be made.
                properties:
                  provisioned:
                    description: It never turns false again.
                    type: boolean
                type: object
            type: object
        required: []
        title: PoolCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: poolmachines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: PoolMachine
    plural: poolmachines
    singular: poolmachine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.host
      name: Host
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "A Machine's infrastructure: it claims a free PoolHost, and releases that when it is deleted."
        properties:
          spec:
            default: {}
            description: Which host will do.
            properties:
              cleanupCommands:
                description: >-
                  One sh script that undoes what your own bootstrap commands did. If it fails,
                  the host is set aside.
                items:
                  maxLength: 10240
                  type: string
                maxItems: 100
                type: array
              hostSelector:
                description: The labels that its host must have. The default is any host.
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: A host must have all of these.
                    maxProperties: 32
                    type: object
                type: object
              providerID:
                description: Set by Quorate once the host has been bootstrapped.
                maxLength: 512
                minLength: 1
                type: string
            type: object
          status:
            description: How far its host has got.
            properties:
              addresses:
                description: The host's name and addresses.
                items:
                  properties:
                    address:
                      description: The name or the address.
                      type: string
                    type:
                      description: Such as Hostname or InternalIP.
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
              conditions:
                description: Ready and Paused.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              failureDomain:
                description: The host's.
                type: string
              host:
                description: The PoolHost.
                type: string
              initialization:
                description: Whether the host has been bootstrapped.
                properties:
                  provisioned:
                    description: It never turns false again.
                    type: boolean
                type: object
            type: object
        required: []
        title: PoolMachine
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: poolautoscalers.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: PoolAutoscaler
    plural: poolautoscalers
    singular: poolautoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.machineDeployment
      name: Target
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.cpuPercent
      name: CPU%
      type: integer
    - jsonPath: .status.memoryPercent
      name: Memory%
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          Scales a MachineDeployment of PoolMachines by the load on its Nodes and the
          room that its pods need.
        properties:
          spec:
            description: What is scaled, and when.
            properties:
              cpu:
                default: {}
                description: For CPU. The defaults are 40 and 80.
                properties:
                  maxPercent:
                    description: More is too much.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  minPercent:
                    description: Less is idle.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                type: object
              machineDeployment:
                description: The MachineDeployment, in this namespace.
                maxLength: 253
                pattern: ^\s*[a-z0-9]([-.a-z0-9]*[a-z0-9])?\s*$
                type: string
              maxReplicas:
                description: The most.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                type: integer
              memory:
                default: {}
                description: For memory. The defaults are 60 and 80.
                properties:
                  maxPercent:
                    description: More is too much.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  minPercent:
                    description: Less is idle.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                type: object
              minReplicas:
                description: The fewest Machines. The default is 1.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                type: integer
              scaleDownAfterSeconds:
                description: >-
                  How long both must be under their minimums before one is removed. The default
                  is 180.
                format: int32
                maximum: 604800.0
                minimum: 0.0
                type: integer
              scaleUpAfterSeconds:
                description: >-
                  How long either must be over its maximum, or a pod lack room, before a Machine
                  is added. The default is 30.
                format: int32
                maximum: 86400.0
                minimum: 0.0
                type: integer
              spareHosts:
                description: >-
                  How many free hosts are left for replacing control-plane Machines, besides
                  those that are missing. The default is 1.
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
            required:
            - machineDeployment
            - maxReplicas
            type: object
          status:
            description: What it last saw.
            properties:
              conditions:
                description: Ready, ScaleDownBlocked and Paused.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it, for people.
                      type: string
                    reason:
                      description: The cause in one CamelCase word, for programs.
                      type: string
                    severity:
                      description: Error, Warning or Info. Set only when something is amiss.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The aspect, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              cpuPercent:
                description: CPU in use, to within 5 points. Absent without metrics.
                format: int32
                type: integer
              memoryPercent:
                description: The same for memory.
                format: int32
                type: integer
              observedGeneration:
                description: The generation that this is about.
                format: int64
                type: integer
              replicas:
                description: The MachineDeployment's.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: PoolAutoscaler
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: poolclustertemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: PoolClusterTemplate
    plural: poolclustertemplates
    singular: poolclustertemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A PoolCluster for a ClusterClass.
        properties:
          spec:
            description: The template.
            properties:
              template:
                description: Each PoolCluster.
                properties:
                  metadata:
                    description: Its labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Their annotations.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Their labels.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    default: {}
                    description: Its spec.
                    properties:
                      controlPlaneEndpoint:
                        description: >-
                          A virtual IP, or a balancer of yours. Leave it out for a control plane that
                          brings its own.
                        properties:
                          host:
                            description: An address or a name.
                            maxLength: 512
                            minLength: 1
                            type: string
                          port:
                            default: 6443
                            description: The API's port there.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        required:
                        - host
                        type: object
                      failureDomains:
                        description: >-
                          Those that the control plane is spread over. The default is all that the
                          namespace's PoolHosts name, and [] is none.
                        items:
                          maxLength: 256
                          minLength: 1
                          type: string
                        maxItems: 100
                        type: array
                    type: object
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: PoolClusterTemplate
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: poolmachinetemplates.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: PoolMachineTemplate
    plural: poolmachinetemplates
    singular: poolmachinetemplate
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: What a control plane or a MachineDeployment makes PoolMachines from.
        properties:
          spec:
            description: The template.
            properties:
              template:
                description: Each PoolMachine.
                properties:
                  metadata:
                    description: Its labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Their annotations.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Their labels.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    default: {}
                    description: Its spec.
                    properties:
                      cleanupCommands:
                        description: >-
                          One sh script that undoes what your own bootstrap commands did. If it fails,
                          the host is set aside.
                        items:
                          maxLength: 10240
                          type: string
                        maxItems: 100
                        type: array
                      hostSelector:
                        description: The labels that its host must have. The default is any host.
                        properties:
                          matchLabels:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: A host must have all of these.
                            maxProperties: 32
                            type: object
                        type: object
                      providerID:
                        description: Set by Quorate once the host has been bootstrapped.
                        maxLength: 512
                        minLength: 1
                        type: string
                    type: object
                type: object
            required:
            - template
            type: object
        required:
        - spec
        title: PoolMachineTemplate
        type: object
    served: true
    storage: true
