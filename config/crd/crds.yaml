apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1alpha3: v1alpha3
    cluster.x-k8s.io/v1alpha4: v1alpha3
    cluster.x-k8s.io/v1beta1: v1alpha3_v1beta1
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: etcdadmclusters.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdadmCluster
    plural: etcdadmclusters
    shortNames:
    - etcdc
    - eac
    singular: etcdadmcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Healthy
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      priority: 1
      type: integer
    - jsonPath: .status.etcdVersion
      name: Version
      type: string
    - jsonPath: .status.members[?(@.leader==true)].machine
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.endpoints
      name: Endpoints
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha3
    schema:
      openAPIV3Schema:
        description: An etcd cluster that runs on dedicated Machines.
        properties:
          spec:
            description: The desired state of the EtcdadmCluster.
            properties:
              backup:
                description: "Backup settings: where snapshots are stored, when they are taken and how many are kept. A change replaces no Machine."
                properties:
                  continuous:
                    description: >-
                      If set, even to {}, every change is also stored between snapshots, so that any
                      moment can be restored.
                    properties:
                      maxLagSeconds:
                        description: >-
                          How many seconds of acknowledged writes may be missing from the store. A larger
                          value means fewer requests to the store. The default is 10.
                        format: int32
                        maximum: 600.0
                        minimum: 2.0
                        type: integer
                      retentionHours:
                        description: For how many hours back every moment can be restored. The default is 24.
                        format: int32
                        maximum: 8784.0
                        minimum: 1.0
                        type: integer
                    type: object
                  retention:
                    description: How many of the snapshots that Quorate takes automatically are kept.
                    properties:
                      count:
                        description: The number of snapshots to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: >-
                          The maximum age of a snapshot in days, measured from the newest snapshot. Older
                          snapshots are deleted, whatever the count. By default there is no age limit.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: >-
                      The schedule for snapshots, as a cron expression in UTC, such as "0 */6 * * *"
                      or "@daily". By default no snapshots are scheduled.
                    maxLength: 128
                    type: string
                  store:
                    description: >-
                      The store that snapshots are written to. Once a store is set, Quorate also
                      takes a snapshot before each upgrade.
                    properties:
                      encryption:
                        description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: >-
                              The age public keys, each starting with age1, that snapshots are encrypted to.
                              Taking snapshots needs no private key.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              The name of a Secret in this namespace that holds private key files from
                              age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                              encrypted to its keys as well as to the recipients.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that is mounted in the manager's pod.
                        properties:
                          path:
                            description: >-
                              The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                              --snapshot-root. The default is ROOT/NAMESPACE itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Set by Quorate on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                          field once the store sets one of the two.
                        type: boolean
                      s3:
                        description: A bucket in Amazon S3 or in an S3-compatible server.
                        properties:
                          bucket:
                            description: The name of the bucket, which must already exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                              checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                              and to any other server only after it has rejected an upload without one.
                            type: boolean
                          endpoint:
                            description: >-
                              The URL of the server, such as https://s3.example:9000. The default is Amazon
                              S3.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: >-
                              The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                              serverSideEncryption defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: >-
                              The prefix of every object key, such as etcd/production. The default is no
                              prefix.
                            maxLength: 512
                            type: string
                          region:
                            description: The region of the bucket. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                              AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                              the CAs to trust instead of the system's CAs.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Whether the bucket is named in the host name instead of the path, which some
                              servers require. The default is false.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Whether to store snapshots without encryption. Anyone who can read the store
                          can then read the cluster's Secrets. The default is false.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              certificates:
                description: Settings for the lifetime of new certificates and for rotating the CAs.
                properties:
                  clientValiditySeconds:
                    description: >-
                      The lifetime of the API server's etcd client certificate, in seconds. The
                      certificate's Secret is renewed when two thirds of the lifetime are left, and a
                      control-plane Machine is replaced when one third is left. The default is one year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  memberValiditySeconds:
                    description: >-
                      The lifetime of a member's certificates, in seconds. A Machine is replaced when
                      a third of the lifetime is left. The default is one year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  rotateCAAfter:
                    description: >-
                      A time that triggers a CA rotation. Once it has passed, etcd's CAs are replaced
                      if they were created before it. A rotation rolls every etcd and control-plane
                      Machine out three times.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                type: object
              etcdadmConfigSpec:
                description: The bootstrap configuration of each host. A change replaces the Machines.
                properties:
                  advertiseNetworks:
                    description: >-
                      Networks in CIDR notation, in order of preference. A member advertises its
                      first address in one of these networks. By default it advertises the address of its
                      default route.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 16
                    type: array
                  bottlerocketConfig:
                    description: Ignored, because Bottlerocket is not supported.
                    properties:
                      adminImage:
                        maxLength: 16384
                        type: string
                      boot:
                        properties:
                          bootKernelParameters:
                            additionalProperties:
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            maxProperties: 1000
                            type: object
                        type: object
                      bootstrapImage:
                        maxLength: 16384
                        type: string
                      controlImage:
                        maxLength: 16384
                        type: string
                      customBootstrapContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      customHostContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      etcdImage:
                        maxLength: 16384
                        type: string
                      kernel:
                        properties:
                          sysctlSettings:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            maxProperties: 1000
                            type: object
                        type: object
                      pauseImage:
                        maxLength: 16384
                        type: string
                    type: object
                  certBundles:
                    description: CA certificates to add to the host's trust store.
                    items:
                      description: A bundle of CA certificates to trust.
                      properties:
                        data:
                          description: The CA certificates, in PEM.
                          maxLength: 1048576
                          type: string
                        name:
                          description: The name of the bundle.
                          maxLength: 16384
                          type: string
                      required:
                      - data
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  cipherSuites:
                    description: >-
                      The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                      Go names.
                    maxLength: 16384
                    type: string
                  cloudInitConfig:
                    description: The etcd release to install, its download source and its install directory.
                    properties:
                      etcdReleaseSHA256:
                        description: >-
                          The SHA-256 of the archive, in hexadecimal. By default a download is verified
                          against the SHA256SUMS file beside the archive.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                      etcdReleaseURL:
                        description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                        maxLength: 16384
                        type: string
                      imageRepository:
                        description: >-
                          The repository from which etcd's container image is pulled, if the host has no
                          etcd and no archive is named. The default is the control plane's imageRepository,
                          or registry.k8s.io. A change replaces no Machine.
                        maxLength: 512
                        type: string
                      installDir:
                        description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                        maxLength: 16384
                        type: string
                      version:
                        description: >-
                          The etcd version. If no version is set, a new cluster gets kubeadm's version
                          where that is safe and otherwise Quorate's default, and keeps it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                            v3.5.16-eks-1-31-7
                          rule: >-
                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                    type: object
                  etcdadmBuiltin:
                    description: Ignored, because Quorate does not run etcdadm.
                    type: boolean
                  etcdadmInstallCommands:
                    description: Ignored, because Quorate does not run etcdadm.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  extraArgs:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: >-
                      Additional etcd flags, by name, such as heartbeat-interval. Flags that Quorate
                      manages are rejected.
                    maxProperties: 100
                    type: object
                  files:
                    description: Files to write on the host.
                    items:
                      description: A file to write on the host.
                      properties:
                        append:
                          description: Whether to append to the file if it exists. The default is false.
                          type: boolean
                        content:
                          description: The content of the file. Jinja is expanded.
                          maxLength: 1048576
                          type: string
                        contentFormat:
                          description: >-
                            Template makes the content of a control plane's file a Go template, which may
                            have {{ .controlPlane.version }} and quoted text. The default is Raw.
                          enum:
                          - Raw
                          - Template
                          type: string
                        contentFrom:
                          description: >-
                            A Secret key that holds the content of the file, instead of content. The value
                            is written byte for byte.
                          properties:
                            secret:
                              description: The Secret, in the same namespace, and the key that holds the value.
                              properties:
                                key:
                                  description: The key in the Secret's data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        encoding:
                          description: The encoding of the content. Jinja is never expanded in encoded content.
                          enum:
                          - base64
                          - gzip
                          - gzip+base64
                          type: string
                        owner:
                          description: >-
                            The owner of the file, such as root:root. The owner may be a user from the
                            users field.
                          maxLength: 16384
                          type: string
                        path:
                          description: The absolute path of the file.
                          maxLength: 16384
                          type: string
                        permissions:
                          description: The mode of the file in octal, such as "0640". The default is "0644".
                          maxLength: 16384
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 1000
                    type: array
                  format:
                    description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: format must be cloud-config; bottlerocket is not supported
                      rule: self in ['', 'cloud-config']
                  ntp:
                    description: NTP settings for the host.
                    properties:
                      enabled:
                        description: Whether to set up an NTP client. The default is true.
                        type: boolean
                      servers:
                        description: The NTP servers to use.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  postEtcdadmCommands:
                    description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  preEtcdadmCommands:
                    description: >-
                      Shell commands that run, as one script, before etcd is installed. Jinja is
                      expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  proxy:
                    description: The HTTP proxy that the host uses to download etcd, and that containerd uses.
                    properties:
                      httpProxy:
                        description: The URL of the proxy for HTTP requests.
                        maxLength: 16384
                        type: string
                      httpsProxy:
                        description: The URL of the proxy for HTTPS requests.
                        maxLength: 16384
                        type: string
                      noProxy:
                        description: Hosts, domains and networks that are reached without the proxy.
                        items:
                          maxLength: 1048576
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  quota:
                    description: >-
                      The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                      quantity such as 8Gi. The default is etcd's own, 2Gi.
                    maxLength: 16384
                    x-kubernetes-int-or-string: true
                  registryMirror:
                    description: A registry mirror that containerd uses for public.ecr.aws.
                    properties:
                      caCert:
                        description: >-
                          The CA certificate of the mirror, in PEM. By default the mirror's certificate
                          is verified against the host's trust store.
                        maxLength: 1048576
                        type: string
                      endpoint:
                        description: The host and port of the mirror, optionally followed by a path.
                        maxLength: 16384
                        type: string
                      insecureSkipVerify:
                        description: >-
                          Whether to skip verification of the mirror's certificate. The default is false.
                          It cannot be combined with caCert.
                        type: boolean
                    type: object
                  users:
                    description: Users to create on the host.
                    items:
                      description: A user to create on the host.
                      properties:
                        gecos:
                          description: The full name of the user, or a comment.
                          maxLength: 16384
                          type: string
                        groups:
                          description: The supplementary groups of the user, as a comma-separated list.
                          maxLength: 16384
                          type: string
                        homeDir:
                          description: The home directory of the user.
                          maxLength: 16384
                          type: string
                        inactive:
                          description: >-
                            Whether the account is created as expired, so that nobody can log in to it. The
                            default is false.
                          type: boolean
                        lockPassword:
                          description: Whether password logins are disabled. The default is true.
                          type: boolean
                        name:
                          description: The login name of the user.
                          maxLength: 16384
                          type: string
                        passwd:
                          description: The hash of the user's password.
                          maxLength: 16384
                          type: string
                        passwdFrom:
                          description: A Secret key that holds the hash of the user's password, instead of passwd.
                          properties:
                            secret:
                              description: The Secret, in the same namespace, and the key that holds the value.
                              properties:
                                key:
                                  description: The key in the Secret's data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        primaryGroup:
                          description: The primary group of the user.
                          maxLength: 16384
                          type: string
                        shell:
                          description: The login shell of the user.
                          maxLength: 16384
                          type: string
                        sshAuthorizedKeys:
                          description: The SSH public keys that may log in as the user.
                          items:
                            maxLength: 1048576
                            type: string
                          maxItems: 1000
                          type: array
                        sudo:
                          description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                          maxLength: 16384
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  version:
                    description: The etcd version. It applies only if cloudInitConfig.version is not set.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              infrastructureTemplate:
                description: >-
                  A reference to the infrastructure provider's machine template, in this
                  namespace. A change replaces the Machines.
                properties:
                  apiVersion:
                    description: >-
                      The API group and version of the template. Quorate uses the version that the
                      template's CRD names for the Cluster API contract, whichever version is given here.
                    maxLength: 16384
                    type: string
                  fieldPath:
                    description: Ignored. Accepted for compatibility with ObjectReference.
                    maxLength: 16384
                    type: string
                  kind:
                    description: The template's kind, which ends in Template.
                    maxLength: 16384
                    type: string
                  name:
                    description: The template's name.
                    maxLength: 16384
                    type: string
                  namespace:
                    description: >-
                      The namespace of the template. If set, it must be the namespace of the
                      EtcdadmCluster.
                    maxLength: 16384
                    type: string
                  resourceVersion:
                    description: Ignored. Accepted for compatibility with ObjectReference.
                    maxLength: 16384
                    type: string
                  uid:
                    description: Ignored. Accepted for compatibility with ObjectReference.
                    maxLength: 16384
                    type: string
                type: object
              machineTemplate:
                description: >-
                  Labels, annotations and deletion timeouts for the Machines. Changes are applied
                  in place.
                properties:
                  metadata:
                    description: >-
                      Labels and annotations for each Machine, its infrastructure machine and its
                      EtcdadmConfig.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        default: {}
                        description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        default: {}
                        description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: Fields for each Machine's spec.
                    properties:
                      deletion:
                        description: >-
                          Timeouts for the steps that Cluster API takes to delete a Machine. They matter
                          only if you register the etcd host as a Node.
                        properties:
                          nodeDeletionTimeoutSeconds:
                            description: >-
                              The number of seconds to keep trying to delete the Node. The default is 10, and
                              0 means no limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeDrainTimeoutSeconds:
                            description: The number of seconds to spend draining the Node. 0 means no limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeVolumeDetachTimeoutSeconds:
                            description: >-
                              The number of seconds to wait for the Node's volumes to be detached. 0 means no
                              limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                    type: object
                type: object
              remediation:
                description: The timeouts after which a failed Machine is replaced.
                properties:
                  startupTimeoutSeconds:
                    description: >-
                      The number of seconds that a new Machine's host may take to appear before the
                      Machine is replaced. The default is 1200, and 0 disables the timeout.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  unhealthyTimeoutSeconds:
                    description: >-
                      The number of seconds that a member may be unhealthy, or a new member may take
                      to catch up, before its Machine is replaced. The default is 300, and 0 disables
                      the timeout.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                default: 1
                description: "The number of members: 1, 3, 5, 7 or 9."
                format: int32
                maximum: 2147483647
                type: integer
                x-kubernetes-validations:
                - message: spec.replicas must be 1, 3, 5, 7 or 9
                  rule: self >= 1 && self <= 9 && self % 2 == 1
              rollout:
                description: Settings for rolling out new Machines.
                properties:
                  after:
                    description: >-
                      A time that triggers a rollout. Once it has passed, Machines that were created
                      before it are replaced.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  maxSurge:
                    description: >-
                      The number of Machines that may exist above spec.replicas during a rollout.
                      These Machines boot in parallel and join etcd one at a time. The default is 1.
                    format: int32
                    maximum: 9.0
                    minimum: 0.0
                    type: integer
                  strategy:
                    description: How a change reaches the Machines.
                    properties:
                      inPlace:
                        default: {}
                        description: Settings for InPlace.
                        properties:
                          fetchCommands:
                            description: >-
                              Commands that a host runs when it lacks a version, before any host restarts.
                              They leave programs in the folder $DESTINATION, for $KUBERNETES_VERSION and
                              $ETCD_VERSION, and may import images. They must not change what runs. A program that
                              they do not provide is downloaded.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 100
                            type: array
                        type: object
                      type:
                        description: >-
                          RollingUpdate, the default, replaces the Machines. InPlace changes etcd's
                          version, quota and flags, files and certificates on the same Machines, and replaces
                          them for anything else.
                        enum:
                        - RollingUpdate
                        - InPlace
                        type: string
                    type: object
                type: object
              version:
                description: >-
                  The Kubernetes version of each Machine, which some providers use to pick an
                  image. Set the etcd version in etcdadmConfigSpec.cloudInitConfig.version, not here.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    spec.version is the Kubernetes version of the Machines; put etcd's version in
                    spec.etcdadmConfigSpec.cloudInitConfig.version
                  rule: "!self.matches('^\\\\s*v?3[.]')"
                - message: spec.version must be a Kubernetes version such as v1.34.3
                  rule: >-
                    self.matches('^\\s*(v?3[.].*|v?1[.][0-9]+[.][0-9]+([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            required:
            - infrastructureTemplate
            type: object
            x-kubernetes-validations:
            - message: spec.rollout.maxSurge can be 0 only from three replicas
              rule: "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3"
          status:
            description: The observed state of the EtcdadmCluster.
            properties:
              backup:
                description: The observed state of backups, if spec.backup is set.
                properties:
                  lastSnapshot:
                    description: The name of the newest verified EtcdSnapshot.
                    type: string
                  lastSnapshotTime:
                    description: The time at which the newest verified snapshot was taken.
                    format: date-time
                    type: string
                  message:
                    description: A human-readable explanation of the reason.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      The time at which the next scheduled snapshot is due. The time is in the past
                      until that snapshot has been taken.
                    format: date-time
                    type: string
                  reason:
                    description: >-
                      The reason why backups are failing, as one CamelCase word. It is absent while
                      backups work.
                    type: string
                  restorable:
                    description: >-
                      The stretches of time, any moment of which the continuous backup can restore,
                      oldest first. There are several only after a gap. The end of the last is brought
                      up to date every five minutes.
                    items:
                      description: A stretch of time without a gap.
                      properties:
                        from:
                          description: The first moment that can be restored.
                          format: date-time
                          type: string
                        until:
                          description: >-
                            The time by which every write is stored. If etcd was idle then, restore latest
                            or the time of its last write.
                          format: date-time
                          type: string
                      required:
                      - from
                      - until
                      type: object
                    type: array
                  warning:
                    description: "A problem that does not stop backups, such as a store that is unencrypted without setting unencrypted: true."
                    type: string
                type: object
              certificates:
                description: >-
                  The expiry times of the CAs and of the API server's client certificate. The
                  expiry of each member's certificate is in members.
                properties:
                  caExpiry:
                    description: The time at which the first of etcd's two CAs expires.
                    format: date-time
                    type: string
                  clientExpiry:
                    description: The time at which the client certificate in the API server's Secret expires.
                    format: date-time
                    type: string
                type: object
              conditions:
                description: The conditions of the etcd cluster. Ready summarizes the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlane:
                description: The control-plane Machines that use this etcd, sorted by name.
                items:
                  description: A control-plane Machine that is a client of this etcd.
                  properties:
                    certificateExpiry:
                      description: The time at which the host's etcd client certificate expires.
                      format: date-time
                      type: string
                    following:
                      description: >-
                        Whether the host tracks etcd's membership by itself. If false, its API server
                        has a fixed list of member addresses.
                      type: boolean
                    machine:
                      description: The name of the Machine.
                      type: string
                    members:
                      description: The IDs of the current members that the host is known to have in its list.
                      items:
                        type: string
                      type: array
                  required:
                  - following
                  - machine
                  - members
                  type: object
                type: array
              creationComplete:
                description: Whether the etcd cluster has ever been ready.
                type: boolean
              endpoint:
                description: A copy of endpoints, under the name that the 2021 CRD used.
                type: string
              endpoints:
                description: The client URLs of the voting members, sorted and joined by commas.
                type: string
              etcdVersion:
                description: The lowest etcd version among the members.
                type: string
              initMachineAddress:
                description: The name of the Secret that holds the client URLs.
                type: string
              initialized:
                description: Whether the etcd cluster has formed.
                type: boolean
              members:
                description: The members of etcd, sorted by the name of their Machine.
                items:
                  description: One etcd member.
                  properties:
                    alarms:
                      description: "The alarms that the member has raised: NOSPACE or CORRUPT."
                      items:
                        type: string
                      type: array
                    certificateExpiry:
                      description: The time at which the member's serving certificate expires.
                      format: date-time
                      type: string
                    clientURL:
                      description: The URL at which clients reach the member.
                      type: string
                    databaseSize:
                      description: >-
                        The size of the member's database file in MiB, rounded up to two significant
                        digits, such as 120Mi.
                      type: string
                    healthy:
                      description: Whether the member answers, has a leader and is up to date.
                      type: boolean
                    id:
                      description: The member id, in hexadecimal as etcdctl prints it.
                      type: string
                    leader:
                      description: Whether the member is the leader.
                      type: boolean
                    learner:
                      description: Whether the member is a learner, which is catching up and has no vote.
                      type: boolean
                    machine:
                      description: >-
                        The name of the Machine that the member runs on. It is absent if the member has
                        no Machine.
                      type: string
                    message:
                      description: The reason why the member is not healthy.
                      type: string
                    peerURL:
                      description: The URL at which the other members reach the member.
                      type: string
                    unhealthySince:
                      description: The time from which the member's failure counts towards its replacement.
                      format: date-time
                      type: string
                    version:
                      description: The etcd version of the member.
                      type: string
                  required:
                  - healthy
                  - id
                  - leader
                  - learner
                  - peerURL
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                description: >-
                  Whether spec.replicas up-to-date members are healthy and published as
                  endpoints. Any further members must only be kept for API servers that still list them.
                type: boolean
              replicas:
                description: The number of healthy voting members.
                format: int32
                type: integer
              restoredAt:
                description: The time at which the cluster last switched to restored data.
                format: date-time
                type: string
              selector:
                description: The label selector of the cluster's Machines.
                type: string
              upToDateReplicas:
                description: The number of healthy voting members that are not due to be replaced.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: EtcdadmCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: false
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Healthy
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      priority: 1
      type: integer
    - jsonPath: .status.etcdVersion
      name: Version
      type: string
    - jsonPath: .status.members[?(@.leader==true)].machine
      name: Leader
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.endpoints
      name: Endpoints
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: An etcd cluster that runs on dedicated Machines.
        properties:
          spec:
            description: The desired state of the EtcdadmCluster.
            properties:
              backup:
                description: "Backup settings: where snapshots are stored, when they are taken and how many are kept. A change replaces no Machine."
                properties:
                  continuous:
                    description: >-
                      If set, even to {}, every change is also stored between snapshots, so that any
                      moment can be restored.
                    properties:
                      maxLagSeconds:
                        description: >-
                          How many seconds of acknowledged writes may be missing from the store. A larger
                          value means fewer requests to the store. The default is 10.
                        format: int32
                        maximum: 600.0
                        minimum: 2.0
                        type: integer
                      retentionHours:
                        description: For how many hours back every moment can be restored. The default is 24.
                        format: int32
                        maximum: 8784.0
                        minimum: 1.0
                        type: integer
                    type: object
                  retention:
                    description: How many of the snapshots that Quorate takes automatically are kept.
                    properties:
                      count:
                        description: The number of snapshots to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: >-
                          The maximum age of a snapshot in days, measured from the newest snapshot. Older
                          snapshots are deleted, whatever the count. By default there is no age limit.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: >-
                      The schedule for snapshots, as a cron expression in UTC, such as "0 */6 * * *"
                      or "@daily". By default no snapshots are scheduled.
                    maxLength: 128
                    type: string
                  store:
                    description: >-
                      The store that snapshots are written to. Once a store is set, Quorate also
                      takes a snapshot before each upgrade.
                    properties:
                      encryption:
                        description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: >-
                              The age public keys, each starting with age1, that snapshots are encrypted to.
                              Taking snapshots needs no private key.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              The name of a Secret in this namespace that holds private key files from
                              age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                              encrypted to its keys as well as to the recipients.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that is mounted in the manager's pod.
                        properties:
                          path:
                            description: >-
                              The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                              --snapshot-root. The default is ROOT/NAMESPACE itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Set by Quorate on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                          field once the store sets one of the two.
                        type: boolean
                      s3:
                        description: A bucket in Amazon S3 or in an S3-compatible server.
                        properties:
                          bucket:
                            description: The name of the bucket, which must already exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                              checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                              and to any other server only after it has rejected an upload without one.
                            type: boolean
                          endpoint:
                            description: >-
                              The URL of the server, such as https://s3.example:9000. The default is Amazon
                              S3.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: >-
                              The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                              serverSideEncryption defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: >-
                              The prefix of every object key, such as etcd/production. The default is no
                              prefix.
                            maxLength: 512
                            type: string
                          region:
                            description: The region of the bucket. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                              AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                              the CAs to trust instead of the system's CAs.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Whether the bucket is named in the host name instead of the path, which some
                              servers require. The default is false.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Whether to store snapshots without encryption. Anyone who can read the store
                          can then read the cluster's Secrets. The default is false.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              certificates:
                description: Settings for the lifetime of new certificates and for rotating the CAs.
                properties:
                  clientValiditySeconds:
                    description: >-
                      The lifetime of the API server's etcd client certificate, in seconds. The
                      certificate's Secret is renewed when two thirds of the lifetime are left, and a
                      control-plane Machine is replaced when one third is left. The default is one year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  memberValiditySeconds:
                    description: >-
                      The lifetime of a member's certificates, in seconds. A Machine is replaced when
                      a third of the lifetime is left. The default is one year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                  rotateCAAfter:
                    description: >-
                      A time that triggers a CA rotation. Once it has passed, etcd's CAs are replaced
                      if they were created before it. A rotation rolls every etcd and control-plane
                      Machine out three times.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                type: object
              etcdadmConfigSpec:
                description: The bootstrap configuration of each host. A change replaces the Machines.
                properties:
                  advertiseNetworks:
                    description: >-
                      Networks in CIDR notation, in order of preference. A member advertises its
                      first address in one of these networks. By default it advertises the address of its
                      default route.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 16
                    type: array
                  bottlerocketConfig:
                    description: Ignored, because Bottlerocket is not supported.
                    properties:
                      adminImage:
                        maxLength: 16384
                        type: string
                      boot:
                        properties:
                          bootKernelParameters:
                            additionalProperties:
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            maxProperties: 1000
                            type: object
                        type: object
                      bootstrapImage:
                        maxLength: 16384
                        type: string
                      controlImage:
                        maxLength: 16384
                        type: string
                      customBootstrapContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      customHostContainers:
                        items:
                          properties:
                            essential:
                              type: boolean
                            image:
                              maxLength: 16384
                              type: string
                            mode:
                              maxLength: 16384
                              type: string
                            name:
                              maxLength: 16384
                              type: string
                            superpowered:
                              type: boolean
                            userData:
                              maxLength: 1048576
                              type: string
                          type: object
                        maxItems: 1000
                        type: array
                      etcdImage:
                        maxLength: 16384
                        type: string
                      kernel:
                        properties:
                          sysctlSettings:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            maxProperties: 1000
                            type: object
                        type: object
                      pauseImage:
                        maxLength: 16384
                        type: string
                    type: object
                  certBundles:
                    description: CA certificates to add to the host's trust store.
                    items:
                      description: A bundle of CA certificates to trust.
                      properties:
                        data:
                          description: The CA certificates, in PEM.
                          maxLength: 1048576
                          type: string
                        name:
                          description: The name of the bundle.
                          maxLength: 16384
                          type: string
                      required:
                      - data
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  cipherSuites:
                    description: >-
                      The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                      Go names.
                    maxLength: 16384
                    type: string
                  cloudInitConfig:
                    description: The etcd release to install, its download source and its install directory.
                    properties:
                      etcdReleaseSHA256:
                        description: >-
                          The SHA-256 of the archive, in hexadecimal. By default a download is verified
                          against the SHA256SUMS file beside the archive.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                      etcdReleaseURL:
                        description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                        maxLength: 16384
                        type: string
                      imageRepository:
                        description: >-
                          The repository from which etcd's container image is pulled, if the host has no
                          etcd and no archive is named. The default is the control plane's imageRepository,
                          or registry.k8s.io. A change replaces no Machine.
                        maxLength: 512
                        type: string
                      installDir:
                        description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                        maxLength: 16384
                        type: string
                      version:
                        description: >-
                          The etcd version. If no version is set, a new cluster gets kubeadm's version
                          where that is safe and otherwise Quorate's default, and keeps it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                            v3.5.16-eks-1-31-7
                          rule: >-
                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                    type: object
                  etcdadmBuiltin:
                    description: Ignored, because Quorate does not run etcdadm.
                    type: boolean
                  etcdadmInstallCommands:
                    description: Ignored, because Quorate does not run etcdadm.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  extraArgs:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: >-
                      Additional etcd flags, by name, such as heartbeat-interval. Flags that Quorate
                      manages are rejected.
                    maxProperties: 100
                    type: object
                  files:
                    description: Files to write on the host.
                    items:
                      description: A file to write on the host.
                      properties:
                        append:
                          description: Whether to append to the file if it exists. The default is false.
                          type: boolean
                        content:
                          description: The content of the file. Jinja is expanded.
                          maxLength: 1048576
                          type: string
                        contentFormat:
                          description: >-
                            Template makes the content of a control plane's file a Go template, which may
                            have {{ .controlPlane.version }} and quoted text. The default is Raw.
                          enum:
                          - Raw
                          - Template
                          type: string
                        contentFrom:
                          description: >-
                            A Secret key that holds the content of the file, instead of content. The value
                            is written byte for byte.
                          properties:
                            secret:
                              description: The Secret, in the same namespace, and the key that holds the value.
                              properties:
                                key:
                                  description: The key in the Secret's data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        encoding:
                          description: The encoding of the content. Jinja is never expanded in encoded content.
                          enum:
                          - base64
                          - gzip
                          - gzip+base64
                          type: string
                        owner:
                          description: >-
                            The owner of the file, such as root:root. The owner may be a user from the
                            users field.
                          maxLength: 16384
                          type: string
                        path:
                          description: The absolute path of the file.
                          maxLength: 16384
                          type: string
                        permissions:
                          description: The mode of the file in octal, such as "0640". The default is "0644".
                          maxLength: 16384
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 1000
                    type: array
                  format:
                    description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: format must be cloud-config; bottlerocket is not supported
                      rule: self in ['', 'cloud-config']
                  ntp:
                    description: NTP settings for the host.
                    properties:
                      enabled:
                        description: Whether to set up an NTP client. The default is true.
                        type: boolean
                      servers:
                        description: The NTP servers to use.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  postEtcdadmCommands:
                    description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  preEtcdadmCommands:
                    description: >-
                      Shell commands that run, as one script, before etcd is installed. Jinja is
                      expanded.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  proxy:
                    description: The HTTP proxy that the host uses to download etcd, and that containerd uses.
                    properties:
                      httpProxy:
                        description: The URL of the proxy for HTTP requests.
                        maxLength: 16384
                        type: string
                      httpsProxy:
                        description: The URL of the proxy for HTTPS requests.
                        maxLength: 16384
                        type: string
                      noProxy:
                        description: Hosts, domains and networks that are reached without the proxy.
                        items:
                          maxLength: 1048576
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  quota:
                    description: >-
                      The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                      quantity such as 8Gi. The default is etcd's own, 2Gi.
                    maxLength: 16384
                    x-kubernetes-int-or-string: true
                  registryMirror:
                    description: A registry mirror that containerd uses for public.ecr.aws.
                    properties:
                      caCert:
                        description: >-
                          The CA certificate of the mirror, in PEM. By default the mirror's certificate
                          is verified against the host's trust store.
                        maxLength: 1048576
                        type: string
                      endpoint:
                        description: The host and port of the mirror, optionally followed by a path.
                        maxLength: 16384
                        type: string
                      insecureSkipVerify:
                        description: >-
                          Whether to skip verification of the mirror's certificate. The default is false.
                          It cannot be combined with caCert.
                        type: boolean
                    type: object
                  users:
                    description: Users to create on the host.
                    items:
                      description: A user to create on the host.
                      properties:
                        gecos:
                          description: The full name of the user, or a comment.
                          maxLength: 16384
                          type: string
                        groups:
                          description: The supplementary groups of the user, as a comma-separated list.
                          maxLength: 16384
                          type: string
                        homeDir:
                          description: The home directory of the user.
                          maxLength: 16384
                          type: string
                        inactive:
                          description: >-
                            Whether the account is created as expired, so that nobody can log in to it. The
                            default is false.
                          type: boolean
                        lockPassword:
                          description: Whether password logins are disabled. The default is true.
                          type: boolean
                        name:
                          description: The login name of the user.
                          maxLength: 16384
                          type: string
                        passwd:
                          description: The hash of the user's password.
                          maxLength: 16384
                          type: string
                        passwdFrom:
                          description: A Secret key that holds the hash of the user's password, instead of passwd.
                          properties:
                            secret:
                              description: The Secret, in the same namespace, and the key that holds the value.
                              properties:
                                key:
                                  description: The key in the Secret's data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        primaryGroup:
                          description: The primary group of the user.
                          maxLength: 16384
                          type: string
                        shell:
                          description: The login shell of the user.
                          maxLength: 16384
                          type: string
                        sshAuthorizedKeys:
                          description: The SSH public keys that may log in as the user.
                          items:
                            maxLength: 1048576
                            type: string
                          maxItems: 1000
                          type: array
                        sudo:
                          description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                          maxLength: 16384
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  version:
                    description: The etcd version. It applies only if cloudInitConfig.version is not set.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              infrastructureTemplate:
                description: >-
                  A reference to the infrastructure provider's machine template, in this
                  namespace. A change replaces the Machines.
                properties:
                  apiVersion:
                    description: >-
                      The API group and version of the template. Quorate uses the version that the
                      template's CRD names for the Cluster API contract, whichever version is given here.
                    maxLength: 16384
                    type: string
                  fieldPath:
                    description: Ignored. Accepted for compatibility with ObjectReference.
                    maxLength: 16384
                    type: string
                  kind:
                    description: The template's kind, which ends in Template.
                    maxLength: 16384
                    type: string
                  name:
                    description: The template's name.
                    maxLength: 16384
                    type: string
                  namespace:
                    description: >-
                      The namespace of the template. If set, it must be the namespace of the
                      EtcdadmCluster.
                    maxLength: 16384
                    type: string
                  resourceVersion:
                    description: Ignored. Accepted for compatibility with ObjectReference.
                    maxLength: 16384
                    type: string
                  uid:
                    description: Ignored. Accepted for compatibility with ObjectReference.
                    maxLength: 16384
                    type: string
                type: object
              machineTemplate:
                description: >-
                  Labels, annotations and deletion timeouts for the Machines. Changes are applied
                  in place.
                properties:
                  metadata:
                    description: >-
                      Labels and annotations for each Machine, its infrastructure machine and its
                      EtcdadmConfig.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        default: {}
                        description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        default: {}
                        description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: Fields for each Machine's spec.
                    properties:
                      deletion:
                        description: >-
                          Timeouts for the steps that Cluster API takes to delete a Machine. They matter
                          only if you register the etcd host as a Node.
                        properties:
                          nodeDeletionTimeoutSeconds:
                            description: >-
                              The number of seconds to keep trying to delete the Node. The default is 10, and
                              0 means no limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeDrainTimeoutSeconds:
                            description: The number of seconds to spend draining the Node. 0 means no limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeVolumeDetachTimeoutSeconds:
                            description: >-
                              The number of seconds to wait for the Node's volumes to be detached. 0 means no
                              limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                    type: object
                type: object
              remediation:
                description: The timeouts after which a failed Machine is replaced.
                properties:
                  startupTimeoutSeconds:
                    description: >-
                      The number of seconds that a new Machine's host may take to appear before the
                      Machine is replaced. The default is 1200, and 0 disables the timeout.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  unhealthyTimeoutSeconds:
                    description: >-
                      The number of seconds that a member may be unhealthy, or a new member may take
                      to catch up, before its Machine is replaced. The default is 300, and 0 disables
                      the timeout.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                default: 1
                description: "The number of members: 1, 3, 5, 7 or 9."
                format: int32
                maximum: 2147483647
                type: integer
                x-kubernetes-validations:
                - message: spec.replicas must be 1, 3, 5, 7 or 9
                  rule: self >= 1 && self <= 9 && self % 2 == 1
              rollout:
                description: Settings for rolling out new Machines.
                properties:
                  after:
                    description: >-
                      A time that triggers a rollout. Once it has passed, Machines that were created
                      before it are replaced.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  maxSurge:
                    description: >-
                      The number of Machines that may exist above spec.replicas during a rollout.
                      These Machines boot in parallel and join etcd one at a time. The default is 1.
                    format: int32
                    maximum: 9.0
                    minimum: 0.0
                    type: integer
                  strategy:
                    description: How a change reaches the Machines.
                    properties:
                      inPlace:
                        default: {}
                        description: Settings for InPlace.
                        properties:
                          fetchCommands:
                            description: >-
                              Commands that a host runs when it lacks a version, before any host restarts.
                              They leave programs in the folder $DESTINATION, for $KUBERNETES_VERSION and
                              $ETCD_VERSION, and may import images. They must not change what runs. A program that
                              they do not provide is downloaded.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 100
                            type: array
                        type: object
                      type:
                        description: >-
                          RollingUpdate, the default, replaces the Machines. InPlace changes etcd's
                          version, quota and flags, files and certificates on the same Machines, and replaces
                          them for anything else.
                        enum:
                        - RollingUpdate
                        - InPlace
                        type: string
                    type: object
                type: object
              version:
                description: >-
                  The Kubernetes version of each Machine, which some providers use to pick an
                  image. Set the etcd version in etcdadmConfigSpec.cloudInitConfig.version, not here.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    spec.version is the Kubernetes version of the Machines; put etcd's version in
                    spec.etcdadmConfigSpec.cloudInitConfig.version
                  rule: "!self.matches('^\\\\s*v?3[.]')"
                - message: spec.version must be a Kubernetes version such as v1.34.3
                  rule: >-
                    self.matches('^\\s*(v?3[.].*|v?1[.][0-9]+[.][0-9]+([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            required:
            - infrastructureTemplate
            type: object
            x-kubernetes-validations:
            - message: spec.rollout.maxSurge can be 0 only from three replicas
              rule: "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3"
          status:
            description: The observed state of the EtcdadmCluster.
            properties:
              backup:
                description: The observed state of backups, if spec.backup is set.
                properties:
                  lastSnapshot:
                    description: The name of the newest verified EtcdSnapshot.
                    type: string
                  lastSnapshotTime:
                    description: The time at which the newest verified snapshot was taken.
                    format: date-time
                    type: string
                  message:
                    description: A human-readable explanation of the reason.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      The time at which the next scheduled snapshot is due. The time is in the past
                      until that snapshot has been taken.
                    format: date-time
                    type: string
                  reason:
                    description: >-
                      The reason why backups are failing, as one CamelCase word. It is absent while
                      backups work.
                    type: string
                  restorable:
                    description: >-
                      The stretches of time, any moment of which the continuous backup can restore,
                      oldest first. There are several only after a gap. The end of the last is brought
                      up to date every five minutes.
                    items:
                      description: A stretch of time without a gap.
                      properties:
                        from:
                          description: The first moment that can be restored.
                          format: date-time
                          type: string
                        until:
                          description: >-
                            The time by which every write is stored. If etcd was idle then, restore latest
                            or the time of its last write.
                          format: date-time
                          type: string
                      required:
                      - from
                      - until
                      type: object
                    type: array
                  warning:
                    description: "A problem that does not stop backups, such as a store that is unencrypted without setting unencrypted: true."
                    type: string
                type: object
              certificates:
                description: >-
                  The expiry times of the CAs and of the API server's client certificate. The
                  expiry of each member's certificate is in members.
                properties:
                  caExpiry:
                    description: The time at which the first of etcd's two CAs expires.
                    format: date-time
                    type: string
                  clientExpiry:
                    description: The time at which the client certificate in the API server's Secret expires.
                    format: date-time
                    type: string
                type: object
              conditions:
                description: The conditions of the etcd cluster. Ready summarizes the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlane:
                description: The control-plane Machines that use this etcd, sorted by name.
                items:
                  description: A control-plane Machine that is a client of this etcd.
                  properties:
                    certificateExpiry:
                      description: The time at which the host's etcd client certificate expires.
                      format: date-time
                      type: string
                    following:
                      description: >-
                        Whether the host tracks etcd's membership by itself. If false, its API server
                        has a fixed list of member addresses.
                      type: boolean
                    machine:
                      description: The name of the Machine.
                      type: string
                    members:
                      description: The IDs of the current members that the host is known to have in its list.
                      items:
                        type: string
                      type: array
                  required:
                  - following
                  - machine
                  - members
                  type: object
                type: array
              creationComplete:
                description: Whether the etcd cluster has ever been ready.
                type: boolean
              endpoint:
                description: A copy of endpoints, under the name that the 2021 CRD used.
                type: string
              endpoints:
                description: The client URLs of the voting members, sorted and joined by commas.
                type: string
              etcdVersion:
                description: The lowest etcd version among the members.
                type: string
              initMachineAddress:
                description: The name of the Secret that holds the client URLs.
                type: string
              initialized:
                description: Whether the etcd cluster has formed.
                type: boolean
              members:
                description: The members of etcd, sorted by the name of their Machine.
                items:
                  description: One etcd member.
                  properties:
                    alarms:
                      description: "The alarms that the member has raised: NOSPACE or CORRUPT."
                      items:
                        type: string
                      type: array
                    certificateExpiry:
                      description: The time at which the member's serving certificate expires.
                      format: date-time
                      type: string
                    clientURL:
                      description: The URL at which clients reach the member.
                      type: string
                    databaseSize:
                      description: >-
                        The size of the member's database file in MiB, rounded up to two significant
                        digits, such as 120Mi.
                      type: string
                    healthy:
                      description: Whether the member answers, has a leader and is up to date.
                      type: boolean
                    id:
                      description: The member id, in hexadecimal as etcdctl prints it.
                      type: string
                    leader:
                      description: Whether the member is the leader.
                      type: boolean
                    learner:
                      description: Whether the member is a learner, which is catching up and has no vote.
                      type: boolean
                    machine:
                      description: >-
                        The name of the Machine that the member runs on. It is absent if the member has
                        no Machine.
                      type: string
                    message:
                      description: The reason why the member is not healthy.
                      type: string
                    peerURL:
                      description: The URL at which the other members reach the member.
                      type: string
                    unhealthySince:
                      description: The time from which the member's failure counts towards its replacement.
                      format: date-time
                      type: string
                    version:
                      description: The etcd version of the member.
                      type: string
                  required:
                  - healthy
                  - id
                  - leader
                  - learner
                  - peerURL
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                description: >-
                  Whether spec.replicas up-to-date members are healthy and published as
                  endpoints. Any further members must only be kept for API servers that still list them.
                type: boolean
              replicas:
                description: The number of healthy voting members.
                format: int32
                type: integer
              restoredAt:
                description: The time at which the cluster last switched to restored data.
                format: date-time
                type: string
              selector:
                description: The label selector of the cluster's Machines.
                type: string
              upToDateReplicas:
                description: The number of healthy voting members that are not due to be replaced.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: EtcdadmCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1alpha3: v1alpha3
    cluster.x-k8s.io/v1beta1: v1alpha3_v1beta1
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: etcdadmconfigs.bootstrap.cluster.x-k8s.io
spec:
  group: bootstrap.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdadmConfig
    plural: etcdadmconfigs
    shortNames:
    - etcdcfg
    singular: etcdadmconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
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
    name: v1alpha3
    schema:
      openAPIV3Schema:
        description: >-
          The bootstrap configuration of one etcd Machine. An EtcdadmCluster creates one
          for each of its Machines.
        properties:
          spec:
            default: {}
            description: The bootstrap configuration of an etcd host.
            properties:
              advertiseNetworks:
                description: >-
                  Networks in CIDR notation, in order of preference. A member advertises its
                  first address in one of these networks. By default it advertises the address of its
                  default route.
                items:
                  maxLength: 163840
                  type: string
                maxItems: 16
                type: array
              bottlerocketConfig:
                description: Ignored, because Bottlerocket is not supported.
                properties:
                  adminImage:
                    maxLength: 163840
                    type: string
                  boot:
                    properties:
                      bootKernelParameters:
                        additionalProperties:
                          items:
                            maxLength: 163840
                            type: string
                          maxItems: 10000
                          type: array
                        maxProperties: 10000
                        type: object
                    type: object
                  bootstrapImage:
                    maxLength: 163840
                    type: string
                  controlImage:
                    maxLength: 163840
                    type: string
                  customBootstrapContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  customHostContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  etcdImage:
                    maxLength: 163840
                    type: string
                  kernel:
                    properties:
                      sysctlSettings:
                        additionalProperties:
                          maxLength: 163840
                          type: string
                        maxProperties: 10000
                        type: object
                    type: object
                  pauseImage:
                    maxLength: 163840
                    type: string
                type: object
              certBundles:
                description: CA certificates to add to the host's trust store.
                items:
                  description: A bundle of CA certificates to trust.
                  properties:
                    data:
                      description: The CA certificates, in PEM.
                      maxLength: 10485760
                      type: string
                    name:
                      description: The name of the bundle.
                      maxLength: 163840
                      type: string
                  required:
                  - data
                  - name
                  type: object
                maxItems: 10000
                type: array
              cipherSuites:
                description: >-
                  The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                  Go names.
                maxLength: 163840
                type: string
              cloudInitConfig:
                description: The etcd release to install, its download source and its install directory.
                properties:
                  etcdReleaseSHA256:
                    description: >-
                      The SHA-256 of the archive, in hexadecimal. By default a download is verified
                      against the SHA256SUMS file beside the archive.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                      rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                  etcdReleaseURL:
                    description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                    maxLength: 163840
                    type: string
                  imageRepository:
                    description: >-
                      The repository from which etcd's container image is pulled, if the host has no
                      etcd and no archive is named. The default is the control plane's imageRepository,
                      or registry.k8s.io. A change replaces no Machine.
                    maxLength: 512
                    type: string
                  installDir:
                    description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                    maxLength: 163840
                    type: string
                  version:
                    description: >-
                      The etcd version. If no version is set, a new cluster gets kubeadm's version
                      where that is safe and otherwise Quorate's default, and keeps it.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              etcdadmBuiltin:
                description: Ignored, because Quorate does not run etcdadm.
                type: boolean
              etcdadmInstallCommands:
                description: Ignored, because Quorate does not run etcdadm.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              extraArgs:
                additionalProperties:
                  maxLength: 163840
                  type: string
                description: >-
                  Additional etcd flags, by name, such as heartbeat-interval. Flags that Quorate
                  manages are rejected.
                maxProperties: 100
                type: object
              files:
                description: Files to write on the host.
                items:
                  description: A file to write on the host.
                  properties:
                    append:
                      description: Whether to append to the file if it exists. The default is false.
                      type: boolean
                    content:
                      description: The content of the file. Jinja is expanded.
                      maxLength: 10485760
                      type: string
                    contentFormat:
                      description: >-
                        Template makes the content of a control plane's file a Go template, which may
                        have {{ .controlPlane.version }} and quoted text. The default is Raw.
                      enum:
                      - Raw
                      - Template
                      type: string
                    contentFrom:
                      description: >-
                        A Secret key that holds the content of the file, instead of content. The value
                        is written byte for byte.
                      properties:
                        secret:
                          description: The Secret, in the same namespace, and the key that holds the value.
                          properties:
                            key:
                              description: The key in the Secret's data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    encoding:
                      description: The encoding of the content. Jinja is never expanded in encoded content.
                      enum:
                      - base64
                      - gzip
                      - gzip+base64
                      type: string
                    owner:
                      description: >-
                        The owner of the file, such as root:root. The owner may be a user from the
                        users field.
                      maxLength: 163840
                      type: string
                    path:
                      description: The absolute path of the file.
                      maxLength: 163840
                      type: string
                    permissions:
                      description: The mode of the file in octal, such as "0640". The default is "0644".
                      maxLength: 163840
                      type: string
                  required:
                  - path
                  type: object
                maxItems: 10000
                type: array
              format:
                description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: format must be cloud-config; bottlerocket is not supported
                  rule: self in ['', 'cloud-config']
              ntp:
                description: NTP settings for the host.
                properties:
                  enabled:
                    description: Whether to set up an NTP client. The default is true.
                    type: boolean
                  servers:
                    description: The NTP servers to use.
                    items:
                      maxLength: 163840
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              postEtcdadmCommands:
                description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              preEtcdadmCommands:
                description: >-
                  Shell commands that run, as one script, before etcd is installed. Jinja is
                  expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              proxy:
                description: The HTTP proxy that the host uses to download etcd, and that containerd uses.
                properties:
                  httpProxy:
                    description: The URL of the proxy for HTTP requests.
                    maxLength: 163840
                    type: string
                  httpsProxy:
                    description: The URL of the proxy for HTTPS requests.
                    maxLength: 163840
                    type: string
                  noProxy:
                    description: Hosts, domains and networks that are reached without the proxy.
                    items:
                      maxLength: 10485760
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              quota:
                description: >-
                  The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                  quantity such as 8Gi. The default is etcd's own, 2Gi.
                maxLength: 163840
                x-kubernetes-int-or-string: true
              registryMirror:
                description: A registry mirror that containerd uses for public.ecr.aws.
                properties:
                  caCert:
                    description: >-
                      The CA certificate of the mirror, in PEM. By default the mirror's certificate
                      is verified against the host's trust store.
                    maxLength: 10485760
                    type: string
                  endpoint:
                    description: The host and port of the mirror, optionally followed by a path.
                    maxLength: 163840
                    type: string
                  insecureSkipVerify:
                    description: >-
                      Whether to skip verification of the mirror's certificate. The default is false.
                      It cannot be combined with caCert.
                    type: boolean
                type: object
              users:
                description: Users to create on the host.
                items:
                  description: A user to create on the host.
                  properties:
                    gecos:
                      description: The full name of the user, or a comment.
                      maxLength: 163840
                      type: string
                    groups:
                      description: The supplementary groups of the user, as a comma-separated list.
                      maxLength: 163840
                      type: string
                    homeDir:
                      description: The home directory of the user.
                      maxLength: 163840
                      type: string
                    inactive:
                      description: >-
                        Whether the account is created as expired, so that nobody can log in to it. The
                        default is false.
                      type: boolean
                    lockPassword:
                      description: Whether password logins are disabled. The default is true.
                      type: boolean
                    name:
                      description: The login name of the user.
                      maxLength: 163840
                      type: string
                    passwd:
                      description: The hash of the user's password.
                      maxLength: 163840
                      type: string
                    passwdFrom:
                      description: A Secret key that holds the hash of the user's password, instead of passwd.
                      properties:
                        secret:
                          description: The Secret, in the same namespace, and the key that holds the value.
                          properties:
                            key:
                              description: The key in the Secret's data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    primaryGroup:
                      description: The primary group of the user.
                      maxLength: 163840
                      type: string
                    shell:
                      description: The login shell of the user.
                      maxLength: 163840
                      type: string
                    sshAuthorizedKeys:
                      description: The SSH public keys that may log in as the user.
                      items:
                        maxLength: 10485760
                        type: string
                      maxItems: 10000
                      type: array
                    sudo:
                      description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                      maxLength: 163840
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 10000
                type: array
              version:
                description: The etcd version. It applies only if cloudInitConfig.version is not set.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                    v3.5.16-eks-1-31-7
                  rule: >-
                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            type: object
          status:
            description: The observed state of the EtcdadmConfig.
            properties:
              conditions:
                description: The conditions of the EtcdadmConfig. Ready summarizes the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dataSecretName:
                description: The name of the Secret that holds the bootstrap data.
                type: string
              initialization:
                description: The same information as ready, in the form of Cluster API's v1beta2 contract.
                properties:
                  dataSecretCreated:
                    description: Whether the Secret with the bootstrap data has been created.
                    type: boolean
                type: object
              ready:
                description: Whether the bootstrap data exists. The data does not change once it exists.
                type: boolean
            type: object
        title: EtcdadmConfig
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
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
        description: >-
          The bootstrap configuration of one etcd Machine. An EtcdadmCluster creates one
          for each of its Machines.
        properties:
          spec:
            default: {}
            description: The bootstrap configuration of an etcd host.
            properties:
              advertiseNetworks:
                description: >-
                  Networks in CIDR notation, in order of preference. A member advertises its
                  first address in one of these networks. By default it advertises the address of its
                  default route.
                items:
                  maxLength: 163840
                  type: string
                maxItems: 16
                type: array
              bottlerocketConfig:
                description: Ignored, because Bottlerocket is not supported.
                properties:
                  adminImage:
                    maxLength: 163840
                    type: string
                  boot:
                    properties:
                      bootKernelParameters:
                        additionalProperties:
                          items:
                            maxLength: 163840
                            type: string
                          maxItems: 10000
                          type: array
                        maxProperties: 10000
                        type: object
                    type: object
                  bootstrapImage:
                    maxLength: 163840
                    type: string
                  controlImage:
                    maxLength: 163840
                    type: string
                  customBootstrapContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  customHostContainers:
                    items:
                      properties:
                        essential:
                          type: boolean
                        image:
                          maxLength: 163840
                          type: string
                        mode:
                          maxLength: 163840
                          type: string
                        name:
                          maxLength: 163840
                          type: string
                        superpowered:
                          type: boolean
                        userData:
                          maxLength: 10485760
                          type: string
                      type: object
                    maxItems: 10000
                    type: array
                  etcdImage:
                    maxLength: 163840
                    type: string
                  kernel:
                    properties:
                      sysctlSettings:
                        additionalProperties:
                          maxLength: 163840
                          type: string
                        maxProperties: 10000
                        type: object
                    type: object
                  pauseImage:
                    maxLength: 163840
                    type: string
                type: object
              certBundles:
                description: CA certificates to add to the host's trust store.
                items:
                  description: A bundle of CA certificates to trust.
                  properties:
                    data:
                      description: The CA certificates, in PEM.
                      maxLength: 10485760
                      type: string
                    name:
                      description: The name of the bundle.
                      maxLength: 163840
                      type: string
                  required:
                  - data
                  - name
                  type: object
                maxItems: 10000
                type: array
              cipherSuites:
                description: >-
                  The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                  Go names.
                maxLength: 163840
                type: string
              cloudInitConfig:
                description: The etcd release to install, its download source and its install directory.
                properties:
                  etcdReleaseSHA256:
                    description: >-
                      The SHA-256 of the archive, in hexadecimal. By default a download is verified
                      against the SHA256SUMS file beside the archive.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                      rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                  etcdReleaseURL:
                    description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                    maxLength: 163840
                    type: string
                  imageRepository:
                    description: >-
                      The repository from which etcd's container image is pulled, if the host has no
                      etcd and no archive is named. The default is the control plane's imageRepository,
                      or registry.k8s.io. A change replaces no Machine.
                    maxLength: 512
                    type: string
                  installDir:
                    description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                    maxLength: 163840
                    type: string
                  version:
                    description: >-
                      The etcd version. If no version is set, a new cluster gets kubeadm's version
                      where that is safe and otherwise Quorate's default, and keeps it.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                        v3.5.16-eks-1-31-7
                      rule: >-
                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                type: object
              etcdadmBuiltin:
                description: Ignored, because Quorate does not run etcdadm.
                type: boolean
              etcdadmInstallCommands:
                description: Ignored, because Quorate does not run etcdadm.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              extraArgs:
                additionalProperties:
                  maxLength: 163840
                  type: string
                description: >-
                  Additional etcd flags, by name, such as heartbeat-interval. Flags that Quorate
                  manages are rejected.
                maxProperties: 100
                type: object
              files:
                description: Files to write on the host.
                items:
                  description: A file to write on the host.
                  properties:
                    append:
                      description: Whether to append to the file if it exists. The default is false.
                      type: boolean
                    content:
                      description: The content of the file. Jinja is expanded.
                      maxLength: 10485760
                      type: string
                    contentFormat:
                      description: >-
                        Template makes the content of a control plane's file a Go template, which may
                        have {{ .controlPlane.version }} and quoted text. The default is Raw.
                      enum:
                      - Raw
                      - Template
                      type: string
                    contentFrom:
                      description: >-
                        A Secret key that holds the content of the file, instead of content. The value
                        is written byte for byte.
                      properties:
                        secret:
                          description: The Secret, in the same namespace, and the key that holds the value.
                          properties:
                            key:
                              description: The key in the Secret's data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    encoding:
                      description: The encoding of the content. Jinja is never expanded in encoded content.
                      enum:
                      - base64
                      - gzip
                      - gzip+base64
                      type: string
                    owner:
                      description: >-
                        The owner of the file, such as root:root. The owner may be a user from the
                        users field.
                      maxLength: 163840
                      type: string
                    path:
                      description: The absolute path of the file.
                      maxLength: 163840
                      type: string
                    permissions:
                      description: The mode of the file in octal, such as "0640". The default is "0644".
                      maxLength: 163840
                      type: string
                  required:
                  - path
                  type: object
                maxItems: 10000
                type: array
              format:
                description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: format must be cloud-config; bottlerocket is not supported
                  rule: self in ['', 'cloud-config']
              ntp:
                description: NTP settings for the host.
                properties:
                  enabled:
                    description: Whether to set up an NTP client. The default is true.
                    type: boolean
                  servers:
                    description: The NTP servers to use.
                    items:
                      maxLength: 163840
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              postEtcdadmCommands:
                description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              preEtcdadmCommands:
                description: >-
                  Shell commands that run, as one script, before etcd is installed. Jinja is
                  expanded.
                items:
                  maxLength: 10485760
                  type: string
                maxItems: 10000
                type: array
              proxy:
                description: The HTTP proxy that the host uses to download etcd, and that containerd uses.
                properties:
                  httpProxy:
                    description: The URL of the proxy for HTTP requests.
                    maxLength: 163840
                    type: string
                  httpsProxy:
                    description: The URL of the proxy for HTTPS requests.
                    maxLength: 163840
                    type: string
                  noProxy:
                    description: Hosts, domains and networks that are reached without the proxy.
                    items:
                      maxLength: 10485760
                      type: string
                    maxItems: 10000
                    type: array
                type: object
              quota:
                description: >-
                  The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                  quantity such as 8Gi. The default is etcd's own, 2Gi.
                maxLength: 163840
                x-kubernetes-int-or-string: true
              registryMirror:
                description: A registry mirror that containerd uses for public.ecr.aws.
                properties:
                  caCert:
                    description: >-
                      The CA certificate of the mirror, in PEM. By default the mirror's certificate
                      is verified against the host's trust store.
                    maxLength: 10485760
                    type: string
                  endpoint:
                    description: The host and port of the mirror, optionally followed by a path.
                    maxLength: 163840
                    type: string
                  insecureSkipVerify:
                    description: >-
                      Whether to skip verification of the mirror's certificate. The default is false.
                      It cannot be combined with caCert.
                    type: boolean
                type: object
              users:
                description: Users to create on the host.
                items:
                  description: A user to create on the host.
                  properties:
                    gecos:
                      description: The full name of the user, or a comment.
                      maxLength: 163840
                      type: string
                    groups:
                      description: The supplementary groups of the user, as a comma-separated list.
                      maxLength: 163840
                      type: string
                    homeDir:
                      description: The home directory of the user.
                      maxLength: 163840
                      type: string
                    inactive:
                      description: >-
                        Whether the account is created as expired, so that nobody can log in to it. The
                        default is false.
                      type: boolean
                    lockPassword:
                      description: Whether password logins are disabled. The default is true.
                      type: boolean
                    name:
                      description: The login name of the user.
                      maxLength: 163840
                      type: string
                    passwd:
                      description: The hash of the user's password.
                      maxLength: 163840
                      type: string
                    passwdFrom:
                      description: A Secret key that holds the hash of the user's password, instead of passwd.
                      properties:
                        secret:
                          description: The Secret, in the same namespace, and the key that holds the value.
                          properties:
                            key:
                              description: The key in the Secret's data.
                              maxLength: 163840
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 163840
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - secret
                      type: object
                    primaryGroup:
                      description: The primary group of the user.
                      maxLength: 163840
                      type: string
                    shell:
                      description: The login shell of the user.
                      maxLength: 163840
                      type: string
                    sshAuthorizedKeys:
                      description: The SSH public keys that may log in as the user.
                      items:
                        maxLength: 10485760
                        type: string
                      maxItems: 10000
                      type: array
                    sudo:
                      description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                      maxLength: 163840
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 10000
                type: array
              version:
                description: The etcd version. It applies only if cloudInitConfig.version is not set.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: >-
                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                    v3.5.16-eks-1-31-7
                  rule: >-
                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
            type: object
          status:
            description: The observed state of the EtcdadmConfig.
            properties:
              conditions:
                description: The conditions of the EtcdadmConfig. Ready summarizes the others.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dataSecretName:
                description: The name of the Secret that holds the bootstrap data.
                type: string
              initialization:
                description: The same information as ready, in the form of Cluster API's v1beta2 contract.
                properties:
                  dataSecretCreated:
                    description: Whether the Secret with the bootstrap data has been created.
                    type: boolean
                type: object
              ready:
                description: Whether the bootstrap data exists. The data does not change once it exists.
                type: boolean
            type: object
        title: EtcdadmConfig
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
  name: quoratecontrolplanes.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateControlPlane
    plural: quoratecontrolplanes
    shortNames:
    - qcp
    singular: quoratecontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.upToDateReplicas
      name: Up-to-date
      type: integer
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A Kubernetes control plane that runs on Machines.
        properties:
          spec:
            description: The desired state of the QuorateControlPlane.
            properties:
              addons:
                description: Settings for CoreDNS and kube-proxy. A change replaces no Machine.
                properties:
                  coreDNS:
                    description: >-
                      Settings for CoreDNS. After the first installation, Quorate updates only its
                      image and its role.
                    properties:
                      enabled:
                        description: Whether Quorate installs and updates CoreDNS. The default is true.
                        type: boolean
                      imageRepository:
                        description: >-
                          The repository that holds the image named coredns. The default is the
                          repository of the other images.
                        maxLength: 16384
                        type: string
                      imageTag:
                        description: >-
                          The tag of the CoreDNS image. The default is the tag that kubeadm uses for the
                          control plane's version.
                        maxLength: 16384
                        type: string
                    type: object
                  kubeProxy:
                    description: Settings for kube-proxy. Its image follows the control plane's version.
                    properties:
                      configuration:
                        description: Fields of a KubeProxyConfiguration, such as mode.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      enabled:
                        description: Whether Quorate installs and updates kube-proxy. The default is true.
                        type: boolean
                    type: object
                type: object
              backup:
                description: Backup settings for stacked or dedicated etcd. A change replaces no Machine.
                properties:
                  continuous:
                    description: >-
                      If set, even to {}, every change is also stored between snapshots, so that any
                      moment can be restored.
                    properties:
                      maxLagSeconds:
                        description: >-
                          How many seconds of acknowledged writes may be missing from the store. A larger
                          value means fewer requests to the store. The default is 10.
                        format: int32
                        maximum: 600.0
                        minimum: 2.0
                        type: integer
                      retentionHours:
                        description: For how many hours back every moment can be restored. The default is 24.
                        format: int32
                        maximum: 8784.0
                        minimum: 1.0
                        type: integer
                    type: object
                  retention:
                    description: How many of the snapshots that Quorate takes automatically are kept.
                    properties:
                      count:
                        description: The number of snapshots to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: >-
                          The maximum age of a snapshot in days, measured from the newest snapshot. Older
                          snapshots are deleted, whatever the count. By default there is no age limit.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: >-
                      The schedule for snapshots, as a cron expression in UTC, such as "0 */6 * * *"
                      or "@daily". By default no snapshots are scheduled.
                    maxLength: 128
                    type: string
                  store:
                    description: >-
                      The store that snapshots are written to. Once a store is set, Quorate also
                      takes a snapshot before each upgrade.
                    properties:
                      encryption:
                        description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: >-
                              The age public keys, each starting with age1, that snapshots are encrypted to.
                              Taking snapshots needs no private key.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              The name of a Secret in this namespace that holds private key files from
                              age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                              encrypted to its keys as well as to the recipients.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that is mounted in the manager's pod.
                        properties:
                          path:
                            description: >-
                              The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                              --snapshot-root. The default is ROOT/NAMESPACE itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Set by Quorate on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                          field once the store sets one of the two.
                        type: boolean
                      s3:
                        description: A bucket in Amazon S3 or in an S3-compatible server.
                        properties:
                          bucket:
                            description: The name of the bucket, which must already exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                              checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                              and to any other server only after it has rejected an upload without one.
                            type: boolean
                          endpoint:
                            description: >-
                              The URL of the server, such as https://s3.example:9000. The default is Amazon
                              S3.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: >-
                              The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                              serverSideEncryption defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: >-
                              The prefix of every object key, such as etcd/production. The default is no
                              prefix.
                            maxLength: 512
                            type: string
                          region:
                            description: The region of the bucket. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                              AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                              the CAs to trust instead of the system's CAs.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Whether the bucket is named in the host name instead of the path, which some
                              servers require. The default is false.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Whether to store snapshots without encryption. Anyone who can read the store
                          can then read the cluster's Secrets. The default is false.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              certificates:
                description: >-
                  Settings for rotating the cluster's CA, the front proxy's CA and the
                  service-account key.
                properties:
                  holdRotation:
                    description: >-
                      Whether a rotation waits before its last phase, while old and new credentials
                      both work.
                    type: boolean
                  rotateCAAfter:
                    description: >-
                      A time that triggers a rotation. Once it has passed, the cluster's CA, the
                      front proxy's CA and the service-account key are replaced if the first was created
                      before it. The control plane is rolled out four times for that, and each
                      MachineDeployment twice.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                type: object
              etcd:
                description: "The etcd topology: at most one of stacked, dedicated, clusterRef and external. The default is stacked. Only stacked and dedicated can be changed, each to the other, which moves the members while the API serves."
                maxProperties: 1
                properties:
                  clusterRef:
                    description: A reference to an EtcdadmCluster that you create for the same Cluster.
                    properties:
                      name:
                        description: The name of the EtcdadmCluster, in this namespace.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  dedicated:
                    description: "Dedicated etcd: the control plane creates, updates and deletes an EtcdadmCluster of its own."
                    properties:
                      certificates:
                        description: Settings for the lifetime of new certificates and for rotating the CAs.
                        properties:
                          clientValiditySeconds:
                            description: >-
                              The lifetime of the API server's etcd client certificate, in seconds. The
                              certificate's Secret is renewed when two thirds of the lifetime are left, and a
                              control-plane Machine is replaced when one third is left. The default is one year.
                            format: int32
                            maximum: 2147483647
                            minimum: 60.0
                            type: integer
                          memberValiditySeconds:
                            description: >-
                              The lifetime of a member's certificates, in seconds. A Machine is replaced when
                              a third of the lifetime is left. The default is one year.
                            format: int32
                            maximum: 2147483647
                            minimum: 60.0
                            type: integer
                          rotateCAAfter:
                            description: >-
                              A time that triggers a CA rotation. Once it has passed, etcd's CAs are replaced
                              if they were created before it. A rotation rolls every etcd and control-plane
                              Machine out three times.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                        type: object
                      etcdadmConfigSpec:
                        description: >-
                          The bootstrap configuration of each etcd host. A change replaces the etcd
                          Machines.
                        properties:
                          advertiseNetworks:
                            description: >-
                              Networks in CIDR notation, in order of preference. A member advertises its
                              first address in one of these networks. By default it advertises the address of its
                              default route.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          bottlerocketConfig:
                            description: Ignored, because Bottlerocket is not supported.
                            properties:
                              adminImage:
                                maxLength: 16384
                                type: string
                              boot:
                                properties:
                                  bootKernelParameters:
                                    additionalProperties:
                                      items:
                                        maxLength: 16384
                                        type: string
                                      maxItems: 1000
                                      type: array
                                    maxProperties: 1000
                                    type: object
                                type: object
                              bootstrapImage:
                                maxLength: 16384
                                type: string
                              controlImage:
                                maxLength: 16384
                                type: string
                              customBootstrapContainers:
                                items:
                                  properties:
                                    essential:
                                      type: boolean
                                    image:
                                      maxLength: 16384
                                      type: string
                                    mode:
                                      maxLength: 16384
                                      type: string
                                    name:
                                      maxLength: 16384
                                      type: string
                                    superpowered:
                                      type: boolean
                                    userData:
                                      maxLength: 1048576
                                      type: string
                                  type: object
                                maxItems: 1000
                                type: array
                              customHostContainers:
                                items:
                                  properties:
                                    essential:
                                      type: boolean
                                    image:
                                      maxLength: 16384
                                      type: string
                                    mode:
                                      maxLength: 16384
                                      type: string
                                    name:
                                      maxLength: 16384
                                      type: string
                                    superpowered:
                                      type: boolean
                                    userData:
                                      maxLength: 1048576
                                      type: string
                                  type: object
                                maxItems: 1000
                                type: array
                              etcdImage:
                                maxLength: 16384
                                type: string
                              kernel:
                                properties:
                                  sysctlSettings:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    maxProperties: 1000
                                    type: object
                                type: object
                              pauseImage:
                                maxLength: 16384
                                type: string
                            type: object
                          certBundles:
                            description: CA certificates to add to the host's trust store.
                            items:
                              description: A bundle of CA certificates to trust.
                              properties:
                                data:
                                  description: The CA certificates, in PEM.
                                  maxLength: 1048576
                                  type: string
                                name:
                                  description: The name of the bundle.
                                  maxLength: 16384
                                  type: string
                              required:
                              - data
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          cipherSuites:
                            description: >-
                              The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                              Go names.
                            maxLength: 16384
                            type: string
                          cloudInitConfig:
                            description: The etcd release to install, its download source and its install directory.
                            properties:
                              etcdReleaseSHA256:
                                description: >-
                                  The SHA-256 of the archive, in hexadecimal. By default a download is verified
                                  against the SHA256SUMS file beside the archive.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                                  rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                              etcdReleaseURL:
                                description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                                maxLength: 16384
                                type: string
                              imageRepository:
                                description: >-
                                  The repository from which etcd's container image is pulled, if the host has no
                                  etcd and no archive is named. The default is the control plane's imageRepository,
                                  or registry.k8s.io. A change replaces no Machine.
                                maxLength: 512
                                type: string
                              installDir:
                                description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                                maxLength: 16384
                                type: string
                              version:
                                description: >-
                                  The etcd version. If no version is set, a new cluster gets kubeadm's version
                                  where that is safe and otherwise Quorate's default, and keeps it.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                                    v3.5.16-eks-1-31-7
                                  rule: >-
                                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                            type: object
                          etcdadmBuiltin:
                            description: Ignored, because Quorate does not run etcdadm.
                            type: boolean
                          etcdadmInstallCommands:
                            description: Ignored, because Quorate does not run etcdadm.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          extraArgs:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: >-
                              Additional etcd flags, by name, such as heartbeat-interval. Flags that Quorate
                              manages are rejected.
                            maxProperties: 100
                            type: object
                          files:
                            description: Files to write on the host.
                            items:
                              description: A file to write on the host.
                              properties:
                                append:
                                  description: Whether to append to the file if it exists. The default is false.
                                  type: boolean
                                content:
                                  description: The content of the file. Jinja is expanded.
                                  maxLength: 1048576
                                  type: string
                                contentFormat:
                                  description: >-
                                    Template makes the content of a control plane's file a Go template, which may
                                    have {{ .controlPlane.version }} and quoted text. The default is Raw.
                                  enum:
                                  - Raw
                                  - Template
                                  type: string
                                contentFrom:
                                  description: >-
                                    A Secret key that holds the content of the file, instead of content. The value
                                    is written byte for byte.
                                  properties:
                                    secret:
                                      description: The Secret, in the same namespace, and the key that holds the value.
                                      properties:
                                        key:
                                          description: The key in the Secret's data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                encoding:
                                  description: The encoding of the content. Jinja is never expanded in encoded content.
                                  enum:
                                  - base64
                                  - gzip
                                  - gzip+base64
                                  type: string
                                owner:
                                  description: >-
                                    The owner of the file, such as root:root. The owner may be a user from the
                                    users field.
                                  maxLength: 16384
                                  type: string
                                path:
                                  description: The absolute path of the file.
                                  maxLength: 16384
                                  type: string
                                permissions:
                                  description: The mode of the file in octal, such as "0640". The default is "0644".
                                  maxLength: 16384
                                  type: string
                              required:
                              - path
                              type: object
                            maxItems: 1000
                            type: array
                          format:
                            description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: format must be cloud-config; bottlerocket is not supported
                              rule: self in ['', 'cloud-config']
                          ntp:
                            description: NTP settings for the host.
                            properties:
                              enabled:
                                description: Whether to set up an NTP client. The default is true.
                                type: boolean
                              servers:
                                description: The NTP servers to use.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                          postEtcdadmCommands:
                            description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          preEtcdadmCommands:
                            description: >-
                              Shell commands that run, as one script, before etcd is installed. Jinja is
                              expanded.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          proxy:
                            description: The HTTP proxy that the host uses to download etcd, and that containerd uses.
                            properties:
                              httpProxy:
                                description: The URL of the proxy for HTTP requests.
                                maxLength: 16384
                                type: string
                              httpsProxy:
                                description: The URL of the proxy for HTTPS requests.
                                maxLength: 16384
                                type: string
                              noProxy:
                                description: Hosts, domains and networks that are reached without the proxy.
                                items:
                                  maxLength: 1048576
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                          quota:
                            description: >-
                              The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                              quantity such as 8Gi. The default is etcd's own, 2Gi.
                            maxLength: 16384
                            x-kubernetes-int-or-string: true
                          registryMirror:
                            description: A registry mirror that containerd uses for public.ecr.aws.
                            properties:
                              caCert:
                                description: >-
                                  The CA certificate of the mirror, in PEM. By default the mirror's certificate
                                  is verified against the host's trust store.
                                maxLength: 1048576
                                type: string
                              endpoint:
                                description: The host and port of the mirror, optionally followed by a path.
                                maxLength: 16384
                                type: string
                              insecureSkipVerify:
                                description: >-
                                  Whether to skip verification of the mirror's certificate. The default is false.
                                  It cannot be combined with caCert.
                                type: boolean
                            type: object
                          users:
                            description: Users to create on the host.
                            items:
                              description: A user to create on the host.
                              properties:
                                gecos:
                                  description: The full name of the user, or a comment.
                                  maxLength: 16384
                                  type: string
                                groups:
                                  description: The supplementary groups of the user, as a comma-separated list.
                                  maxLength: 16384
                                  type: string
                                homeDir:
                                  description: The home directory of the user.
                                  maxLength: 16384
                                  type: string
                                inactive:
                                  description: >-
                                    Whether the account is created as expired, so that nobody can log in to it. The
                                    default is false.
                                  type: boolean
                                lockPassword:
                                  description: Whether password logins are disabled. The default is true.
                                  type: boolean
                                name:
                                  description: The login name of the user.
                                  maxLength: 16384
                                  type: string
                                passwd:
                                  description: The hash of the user's password.
                                  maxLength: 16384
                                  type: string
                                passwdFrom:
                                  description: A Secret key that holds the hash of the user's password, instead of passwd.
                                  properties:
                                    secret:
                                      description: The Secret, in the same namespace, and the key that holds the value.
                                      properties:
                                        key:
                                          description: The key in the Secret's data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                primaryGroup:
                                  description: The primary group of the user.
                                  maxLength: 16384
                                  type: string
                                shell:
                                  description: The login shell of the user.
                                  maxLength: 16384
                                  type: string
                                sshAuthorizedKeys:
                                  description: The SSH public keys that may log in as the user.
                                  items:
                                    maxLength: 1048576
                                    type: string
                                  maxItems: 1000
                                  type: array
                                sudo:
                                  description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                                  maxLength: 16384
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          version:
                            description: The etcd version. It applies only if cloudInitConfig.version is not set.
                            maxLength: 128
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                version must be an etcd version from 3.4 on, such as 3.6.17 or
                                v3.5.16-eks-1-31-7
                              rule: >-
                                self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                        type: object
                      infrastructureRef:
                        description: >-
                          The infrastructure machine template for the etcd Machines. The default is the
                          control plane's template.
                        properties:
                          apiGroup:
                            description: The API group of the referenced object, without a version.
                            maxLength: 16384
                            type: string
                          kind:
                            description: The kind of the referenced object.
                            maxLength: 16384
                            type: string
                          name:
                            description: The name of the referenced object.
                            maxLength: 16384
                            type: string
                        required:
                        - apiGroup
                        - kind
                        - name
                        type: object
                      machineTemplate:
                        description: >-
                          Labels, annotations and deletion timeouts for the etcd Machines. Changes are
                          applied in place.
                        properties:
                          metadata:
                            description: >-
                              Labels and annotations for each Machine, its infrastructure machine and its
                              EtcdadmConfig.
                            properties:
                              annotations:
                                additionalProperties:
                                  maxLength: 1048576
                                  type: string
                                description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                                maxProperties: 1000
                                type: object
                              labels:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                                maxProperties: 1000
                                type: object
                            type: object
                          spec:
                            description: Fields for each Machine's spec.
                            properties:
                              deletion:
                                description: >-
                                  Timeouts for the steps that Cluster API takes to delete a Machine. They matter
                                  only if you register the etcd host as a Node.
                                properties:
                                  nodeDeletionTimeoutSeconds:
                                    description: >-
                                      The number of seconds to keep trying to delete the Node. The default is 10, and
                                      0 means no limit.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeDrainTimeoutSeconds:
                                    description: The number of seconds to spend draining the Node. 0 means no limit.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeVolumeDetachTimeoutSeconds:
                                    description: >-
                                      The number of seconds to wait for the Node's volumes to be detached. 0 means no
                                      limit.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                type: object
                            type: object
                        type: object
                      remediation:
                        description: >-
                          The timeouts after which a failed etcd Machine is replaced. If the etcd
                          Machines use the control plane's template, each timeout defaults to the control plane's
                          where that is longer.
                        properties:
                          startupTimeoutSeconds:
                            description: >-
                              The number of seconds that a new Machine's host may take to appear before the
                              Machine is replaced. The default is 1200, and 0 disables the timeout.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          unhealthyTimeoutSeconds:
                            description: >-
                              The number of seconds that a member may be unhealthy, or a new member may take
                              to catch up, before its Machine is replaced. The default is 300, and 0 disables
                              the timeout.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                      replicas:
                        description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                        enum:
                        - 1
                        - 3
                        - 5
                        - 7
                        - 9
                        format: int32
                        type: integer
                      rollout:
                        description: Settings for rolling out new etcd Machines.
                        properties:
                          after:
                            description: >-
                              A time that triggers a rollout. Once it has passed, Machines that were created
                              before it are replaced.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                          maxSurge:
                            description: >-
                              The number of Machines that may exist above spec.replicas during a rollout.
                              These Machines boot in parallel and join etcd one at a time. The default is 1.
                            format: int32
                            maximum: 9.0
                            minimum: 0.0
                            type: integer
                          strategy:
                            description: How a change reaches the Machines.
                            properties:
                              inPlace:
                                description: Settings for InPlace.
                                properties:
                                  fetchCommands:
                                    description: >-
                                      Commands that a host runs when it lacks a version, before any host restarts.
                                      They leave programs in the folder $DESTINATION, for $KUBERNETES_VERSION and
                                      $ETCD_VERSION, and may import images. They must not change what runs. A program that
                                      they do not provide is downloaded.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 100
                                    type: array
                                type: object
                              type:
                                description: >-
                                  RollingUpdate, the default, replaces the Machines. InPlace changes etcd's
                                  version, quota and flags, files and certificates on the same Machines, and replaces
                                  them for anything else.
                                enum:
                                - RollingUpdate
                                - InPlace
                                type: string
                            type: object
                        type: object
                      version:
                        description: >-
                          The Kubernetes version of the etcd Machines, which some providers use to pick
                          an image. By default each new Machine gets the control plane's current version,
                          and a Kubernetes upgrade alone replaces no etcd Machine.
                        maxLength: 16384
                        type: string
                    type: object
                  external:
                    description: >-
                      An external etcd that you run. Its CA must be in the Secret CLUSTER-etcd, and a
                      client certificate and key in the Secret CLUSTER-apiserver-etcd-client.
                    properties:
                      endpoints:
                        description: >-
                          The client URLs of the members, such as https://etcd-1.example:2379. A change
                          replaces the Machines.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 9
                        minItems: 1
                        type: array
                    required:
                    - endpoints
                    type: object
                  stacked:
                    description: "Stacked etcd: a member runs on each control-plane host."
                    properties:
                      advertiseNetworks:
                        description: >-
                          Networks in CIDR notation, in order of preference. A member advertises its
                          first address in one of these networks. By default it advertises the address of its
                          default route.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 16
                        type: array
                      certificates:
                        description: Settings for rotating etcd's CAs.
                        properties:
                          rotateCAAfter:
                            description: >-
                              A time that triggers a CA rotation. Once it has passed, etcd's CAs are replaced
                              if they were created before it. A rotation rolls every etcd and control-plane
                              Machine out three times.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                        type: object
                      cipherSuites:
                        description: >-
                          The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                          Go names.
                        maxLength: 16384
                        type: string
                      etcdReleaseSHA256:
                        description: >-
                          The SHA-256 of the archive, in hexadecimal. By default a download is verified
                          against the SHA256SUMS file beside the archive.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                      etcdReleaseURL:
                        description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                        maxLength: 16384
                        type: string
                      extraArgs:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Additional etcd flags, by name. Flags that Quorate manages are rejected.
                        maxProperties: 100
                        type: object
                      imageRepository:
                        description: >-
                          The repository from which etcd's container image is pulled, if the host has no
                          etcd and no archive is named. The default is the control plane's imageRepository,
                          or registry.k8s.io. A change replaces no Machine.
                        maxLength: 512
                        type: string
                      installDir:
                        description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                        maxLength: 16384
                        type: string
                      proxy:
                        description: A proxy for downloading etcd. Nothing else on the host uses it.
                        properties:
                          httpProxy:
                            description: The URL of the proxy for HTTP requests.
                            maxLength: 16384
                            type: string
                          httpsProxy:
                            description: The URL of the proxy for HTTPS requests.
                            maxLength: 16384
                            type: string
                          noProxy:
                            description: Hosts, domains and networks that are reached without the proxy.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                        type: object
                      quota:
                        description: >-
                          The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                          quantity such as 8Gi. The default is etcd's own, 2Gi.
                        maxLength: 16384
                        x-kubernetes-int-or-string: true
                      version:
                        description: >-
                          The etcd version. If no version is set, a new cluster gets kubeadm's version
                          where that is safe and otherwise Quorate's default, and keeps it.
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                            v3.5.16-eks-1-31-7
                          rule: >-
                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                    type: object
                type: object
              kubeadmConfigSpec:
                description: The bootstrap configuration of each host. A change is rolled out.
                properties:
                  bootCommands:
                    description: Shell commands that run early in every boot.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  clusterConfiguration:
                    description: >-
                      Settings for the control-plane components. The networks and the endpoint come
                      from the Cluster.
                    properties:
                      apiServer:
                        description: Settings for kube-apiserver.
                        properties:
                          certSANs:
                            description: Additional DNS names and IP addresses for the API server's certificate.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 1000
                            type: array
                          extraArgs:
                            additionalProperties:
                              enum:
                              - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                              x-kubernetes-preserve-unknown-fields: true
                            description: >-
                              Additional flags for the component. A flag listed here overrides kubeadm's
                              value.
                            items:
                              description: A command-line flag.
                              properties:
                                name:
                                  description: The name of the flag.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the flag.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraEnvs:
                            description: Additional environment variables for the component.
                            items:
                              description: An environment variable.
                              properties:
                                name:
                                  description: The name of the variable.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the variable.
                                  maxLength: 1048576
                                  type: string
                                valueFrom:
                                  description: The source of the value, as in a container's env.
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraVolumes:
                            description: Additional host files and directories to mount in the component's pod.
                            items:
                              description: A host file or directory to mount in a pod.
                              properties:
                                hostPath:
                                  description: The path on the host.
                                  maxLength: 16384
                                  type: string
                                mountPath:
                                  description: The path in the container.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The name of the volume in the pod.
                                  maxLength: 16384
                                  type: string
                                pathType:
                                  description: The type of the hostPath volume, such as File or DirectoryOrCreate.
                                  maxLength: 16384
                                  type: string
                                readOnly:
                                  description: Whether the volume is mounted read-only. The default is false.
                                  type: boolean
                              required:
                              - hostPath
                              - mountPath
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          timeoutForControlPlane:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      apiVersion:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      caCertificateValidityPeriodDays:
                        description: >-
                          The lifetime of the CAs that the control plane creates, in days. The default is
                          3650. A change replaces no Machine and no CA.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                      certificateValidityPeriodDays:
                        description: The lifetime of a host's certificates, in days. The default is 365.
                        format: int32
                        maximum: 1095.0
                        minimum: 1.0
                        type: integer
                      certificatesDir:
                        description: >-
                          The directory of the components' certificates and keys. The default is
                          /etc/kubernetes/pki.
                        maxLength: 16384
                        type: string
                      clusterName:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      controlPlaneEndpoint:
                        description: >-
                          The host, with a port if needed, at which the cluster's own hosts and workers
                          reach the API. The default is the Cluster's endpoint, which the management cluster
                          uses in any case.
                        maxLength: 16384
                        type: string
                      controllerManager:
                        description: Settings for kube-controller-manager.
                        properties:
                          extraArgs:
                            additionalProperties:
                              enum:
                              - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                              x-kubernetes-preserve-unknown-fields: true
                            description: >-
                              Additional flags for the component. A flag listed here overrides kubeadm's
                              value.
                            items:
                              description: A command-line flag.
                              properties:
                                name:
                                  description: The name of the flag.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the flag.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraEnvs:
                            description: Additional environment variables for the component.
                            items:
                              description: An environment variable.
                              properties:
                                name:
                                  description: The name of the variable.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the variable.
                                  maxLength: 1048576
                                  type: string
                                valueFrom:
                                  description: The source of the value, as in a container's env.
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraVolumes:
                            description: Additional host files and directories to mount in the component's pod.
                            items:
                              description: A host file or directory to mount in a pod.
                              properties:
                                hostPath:
                                  description: The path on the host.
                                  maxLength: 16384
                                  type: string
                                mountPath:
                                  description: The path in the container.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The name of the volume in the pod.
                                  maxLength: 16384
                                  type: string
                                pathType:
                                  description: The type of the hostPath volume, such as File or DirectoryOrCreate.
                                  maxLength: 16384
                                  type: string
                                readOnly:
                                  description: Whether the volume is mounted read-only. The default is false.
                                  type: boolean
                              required:
                              - hostPath
                              - mountPath
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                      dns:
                        description: CoreDNS's image, as in spec.addons.coreDNS. A change replaces no Machine.
                        properties:
                          imageRepository:
                            description: The same as spec.addons.coreDNS.imageRepository.
                            maxLength: 16384
                            type: string
                          imageTag:
                            description: The same as spec.addons.coreDNS.imageTag.
                            maxLength: 16384
                            type: string
                        type: object
                      encryptionAlgorithm:
                        description: The key algorithm for a host's certificates. The default is RSA-2048.
                        enum:
                        - ECDSA-P256
                        - ECDSA-P384
                        - RSA-2048
                        - RSA-3072
                        - RSA-4096
                        type: string
                      etcd:
                        description: >-
                          etcd's settings, as a KubeadmControlPlane has them. What spec.etcd says too
                          must agree.
                        properties:
                          external:
                            description: "An etcd on other hosts: the Cluster's EtcdadmCluster if it has one, and otherwise as in spec.etcd.external."
                            properties:
                              caFile:
                                description: A path at which hosts get a copy of etcd's CA certificate.
                                maxLength: 16384
                                type: string
                              certFile:
                                description: A path at which hosts get a copy of the API server's client certificate.
                                maxLength: 16384
                                type: string
                              endpoints:
                                description: The client URLs of the members. They are ignored for an EtcdadmCluster.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 50
                                type: array
                              keyFile:
                                description: A path at which hosts get a copy of that certificate's key.
                                maxLength: 16384
                                type: string
                            type: object
                          local:
                            description: Settings for stacked etcd.
                            properties:
                              dataDir:
                                description: The directory of etcd's data. The default is /var/lib/etcd.
                                maxLength: 16384
                                type: string
                              extraArgs:
                                additionalProperties:
                                  enum:
                                  - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                  x-kubernetes-preserve-unknown-fields: true
                                description: >-
                                  The same as spec.etcd.stacked.extraArgs. It may also have quota-backend-bytes
                                  and cipher-suites.
                                items:
                                  description: A command-line flag.
                                  properties:
                                    name:
                                      description: The name of the flag.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: The value of the flag.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 1000
                                type: array
                              extraEnvs:
                                description: Additional environment variables for etcd, without valueFrom.
                                items:
                                  description: An environment variable.
                                  properties:
                                    name:
                                      description: The name of the variable.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: The value of the variable.
                                      maxLength: 1048576
                                      type: string
                                    valueFrom:
                                      description: The source of the value, as in a container's env.
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - name
                                  type: object
                                maxItems: 1000
                                type: array
                              imageRepository:
                                description: The same as spec.etcd.stacked.imageRepository.
                                maxLength: 16384
                                type: string
                              imageTag:
                                description: The tag of etcd's image, such as 3.5.24-0. It sets the etcd version.
                                maxLength: 16384
                                type: string
                              peerCertSANs:
                                description: Additional DNS names and IP addresses for a member's peer certificate.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 1000
                                type: array
                              serverCertSANs:
                                description: Additional DNS names and IP addresses for a member's server certificate.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                        type: object
                      featureGates:
                        additionalProperties:
                          type: boolean
                        description: >-
                          The feature gates of kubeadm itself. Set a component's feature gates in its
                          extraArgs.
                        maxProperties: 1000
                        type: object
                      imageRepository:
                        description: >-
                          The registry that control-plane images are pulled from. The default is
                          registry.k8s.io.
                        maxLength: 16384
                        type: string
                      kind:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      kubernetesVersion:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      networking:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      scheduler:
                        description: Settings for kube-scheduler.
                        properties:
                          extraArgs:
                            additionalProperties:
                              enum:
                              - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                              x-kubernetes-preserve-unknown-fields: true
                            description: >-
                              Additional flags for the component. A flag listed here overrides kubeadm's
                              value.
                            items:
                              description: A command-line flag.
                              properties:
                                name:
                                  description: The name of the flag.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the flag.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraEnvs:
                            description: Additional environment variables for the component.
                            items:
                              description: An environment variable.
                              properties:
                                name:
                                  description: The name of the variable.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the variable.
                                  maxLength: 1048576
                                  type: string
                                valueFrom:
                                  description: The source of the value, as in a container's env.
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          extraVolumes:
                            description: Additional host files and directories to mount in the component's pod.
                            items:
                              description: A host file or directory to mount in a pod.
                              properties:
                                hostPath:
                                  description: The path on the host.
                                  maxLength: 16384
                                  type: string
                                mountPath:
                                  description: The path in the container.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The name of the volume in the pod.
                                  maxLength: 16384
                                  type: string
                                pathType:
                                  description: The type of the hostPath volume, such as File or DirectoryOrCreate.
                                  maxLength: 16384
                                  type: string
                                readOnly:
                                  description: Whether the volume is mounted read-only. The default is false.
                                  type: boolean
                              required:
                              - hostPath
                              - mountPath
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                    type: object
                  diskSetup:
                    description: Partition tables and file systems to create on the host.
                    properties:
                      filesystems:
                        description: The file systems to create.
                        items:
                          description: A file system.
                          properties:
                            device:
                              description: The device path of the disk.
                              maxLength: 16384
                              type: string
                            extraOpts:
                              description: Additional arguments for mkfs.
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            filesystem:
                              description: The type of the file system, such as ext4.
                              maxLength: 16384
                              type: string
                            label:
                              description: The label of the file system.
                              maxLength: 16384
                              type: string
                            overwrite:
                              description: Whether to overwrite an existing file system.
                              type: boolean
                            partition:
                              description: "The partition to format: a partition number, auto, any or none."
                              maxLength: 16384
                              type: string
                            replaceFS:
                              description: >-
                                The type of file system that may be overwritten. A file system of any other
                                type is kept.
                              maxLength: 16384
                              type: string
                          required:
                          - device
                          - filesystem
                          type: object
                        maxItems: 1000
                        type: array
                      partitions:
                        description: The partition tables to create.
                        items:
                          description: A disk's partition table.
                          properties:
                            device:
                              description: The device path of the disk.
                              maxLength: 16384
                              type: string
                            diskLayout:
                              description: The partitions to create, instead of layout.
                              items:
                                description: One partition of a disk.
                                properties:
                                  partitionType:
                                    description: "The type of the partition: Linux, LinuxSwap, LinuxRAID, LVM, Fat32, NTFS, LinuxExtended or a GUID. The default is Linux."
                                    maxLength: 16384
                                    type: string
                                  percentage:
                                    description: The partition's share of the disk.
                                    format: int32
                                    maximum: 100.0
                                    minimum: 1.0
                                    type: integer
                                required:
                                - percentage
                                type: object
                              maxItems: 1000
                              type: array
                            layout:
                              description: >-
                                Whether to create one partition that spans the disk. If false, no partition is
                                created.
                              type: boolean
                            overwrite:
                              description: Whether to overwrite an existing partition table or file system.
                              type: boolean
                            tableType:
                              description: "The type of the partition table: mbr or gpt. The default is mbr."
                              enum:
                              - mbr
                              - gpt
                              type: string
                          required:
                          - device
                          type: object
                        maxItems: 1000
                        type: array
                    type: object
                  files:
                    description: Files to write on the host, such as static pods and kubeadm's patches.
                    items:
                      description: A file to write on the host.
                      properties:
                        append:
                          description: Whether to append to the file if it exists. The default is false.
                          type: boolean
                        content:
                          description: The content of the file. Jinja is expanded.
                          maxLength: 1048576
                          type: string
                        contentFormat:
                          description: >-
                            Template makes the content of a control plane's file a Go template, which may
                            have {{ .controlPlane.version }} and quoted text. The default is Raw.
                          enum:
                          - Raw
                          - Template
                          type: string
                        contentFrom:
                          description: >-
                            A Secret key that holds the content of the file, instead of content. The value
                            is written byte for byte.
                          properties:
                            secret:
                              description: The Secret, in the same namespace, and the key that holds the value.
                              properties:
                                key:
                                  description: The key in the Secret's data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        encoding:
                          description: The encoding of the content. Jinja is never expanded in encoded content.
                          enum:
                          - base64
                          - gzip
                          - gzip+base64
                          type: string
                        owner:
                          description: >-
                            The owner of the file, such as root:root. The owner may be a user from the
                            users field.
                          maxLength: 16384
                          type: string
                        path:
                          description: The absolute path of the file.
                          maxLength: 16384
                          type: string
                        permissions:
                          description: The mode of the file in octal, such as "0640". The default is "0644".
                          maxLength: 16384
                          type: string
                      required:
                      - path
                      type: object
                    maxItems: 1000
                    type: array
                  format:
                    description: The format of the bootstrap data. Only cloud-config is supported.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: format must be cloud-config; Ignition is not supported
                      rule: self == 'cloud-config'
                  ignition:
                    description: "Rejected if set: Ignition is not supported."
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: Ignition is not supported; hosts need cloud-init
                      rule: "false"
                  initConfiguration:
                    description: Host-level kubeadm settings. They apply to every host, not only the first.
                    properties:
                      apiVersion:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      bootstrapTokens:
                        description: >-
                          Bootstrap tokens to create in a new cluster. Cluster API creates those that
                          workers join with.
                        items:
                          description: A bootstrap token.
                          properties:
                            description:
                              description: What the token is for.
                              maxLength: 16384
                              type: string
                            expires:
                              description: When the token expires, instead of ttlSeconds.
                              format: date-time
                              pattern: >-
                                ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                              type: string
                            groups:
                              description: Additional groups that the token authenticates as.
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            token:
                              description: "The token: six and sixteen lower-case letters or digits, joined by a full stop."
                              maxLength: 16384
                              type: string
                            ttl:
                              enum:
                              - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                              x-kubernetes-preserve-unknown-fields: true
                            ttlSeconds:
                              description: The token's lifetime in seconds. The default is a day, and 0 means for ever.
                              format: int32
                              maximum: 2147483647
                              minimum: 0.0
                              type: integer
                            usages:
                              description: >-
                                The ways in which the token may be used. The default is signing and
                                authentication.
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                          required:
                          - token
                          type: object
                        maxItems: 1000
                        type: array
                      kind:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      localAPIEndpoint:
                        description: The address and port of the API server on the host.
                        properties:
                          advertiseAddress:
                            description: >-
                              The IP address that the API server advertises. The default is the address of
                              the host's default route.
                            maxLength: 16384
                            type: string
                          bindPort:
                            description: >-
                              The port that the API server listens on. The default is the Cluster's
                              clusterNetwork.apiServerPort or, if that is not set, 6443.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                        type: object
                      nodeRegistration:
                        description: Settings for registering the host as a Node.
                        properties:
                          criSocket:
                            description: The socket of the container runtime. By default kubeadm detects it.
                            maxLength: 16384
                            type: string
                          ignorePreflightErrors:
                            description: The names of kubeadm preflight checks whose failures are ignored.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 1000
                            type: array
                          imagePullPolicy:
                            description: "The pull policy for control-plane images: Always, IfNotPresent or Never."
                            enum:
                            - Always
                            - IfNotPresent
                            - Never
                            type: string
                          imagePullSerial:
                            description: Whether images are pulled one at a time. The default is true.
                            type: boolean
                          kubeletExtraArgs:
                            additionalProperties:
                              enum:
                              - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                              x-kubernetes-preserve-unknown-fields: true
                            description: Additional flags for the kubelet.
                            items:
                              description: A command-line flag.
                              properties:
                                name:
                                  description: The name of the flag.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the flag.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          name:
                            description: The name of the Node. The default is the host name.
                            maxLength: 16384
                            type: string
                          taints:
                            description: >-
                              The taints of the Node. The default is the standard control-plane taint, and an
                              empty list means no taints.
                            items:
                              description: A Node's taint.
                              properties:
                                effect:
                                  description: "The effect of the taint: NoSchedule, PreferNoSchedule or NoExecute."
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: The key of the taint.
                                  maxLength: 16384
                                  type: string
                                timeAdded:
                                  description: When the taint was added.
                                  format: date-time
                                  pattern: >-
                                    ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                  type: string
                                value:
                                  description: The value of the taint.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - effect
                              - key
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                      patches:
                        description: >-
                          Patches that kubeadm applies to the static pods and to the kubelet's
                          configuration.
                        properties:
                          directory:
                            description: >-
                              The directory on the host that holds the patches. Use the files field to write
                              them there.
                            maxLength: 16384
                            type: string
                        type: object
                      skipPhases:
                        description: >-
                          The kubeadm phases to skip. Quorate never runs show-join-command, upload-certs
                          and wait-control-plane.
                        items:
                          enum:
                          - preflight
                          - addon
                          - addon/coredns
                          - addon/kube-proxy
                          - show-join-command
                          - upload-certs
                          - wait-control-plane
                          type: string
                        maxItems: 1000
                        type: array
                      timeouts:
                        description: kubeadm's timeouts.
                        properties:
                          controlPlaneComponentHealthCheckSeconds:
                            description: >-
                              The number of seconds that a component may take to start before the kubelet
                              restarts it. The default is 240.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          discoverySeconds:
                            description: A timeout of kubeadm join, which no host runs.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          etcdAPICallSeconds:
                            description: The number of seconds that kubeadm retries a request to etcd.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          kubeletHealthCheckSeconds:
                            description: The number of seconds that kubeadm waits for a healthy kubelet.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          kubernetesAPICallSeconds:
                            description: The number of seconds that kubeadm retries a request to the Kubernetes API.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          tlsBootstrapSeconds:
                            description: A timeout of kubeadm join, which no host runs.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                    type: object
                  joinConfiguration:
                    description: >-
                      Unused, because no host runs kubeadm join. The condition SpecSupported names
                      the settings that differ from initConfiguration.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kubeletConfiguration:
                    description: >-
                      Fields of a KubeletConfiguration. They apply to the control-plane hosts, and to
                      workers that join after the change.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mounts:
                    description: Mount points to set up, each as the list of fields of an fstab line.
                    items:
                      items:
                        maxLength: 16384
                        type: string
                      maxItems: 1000
                      type: array
                    maxItems: 1000
                    type: array
                  ntp:
                    description: NTP settings for the host.
                    properties:
                      enabled:
                        description: Whether to set up an NTP client. The default is true.
                        type: boolean
                      servers:
                        description: The NTP servers to use.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 1000
                        type: array
                    type: object
                  postKubeadmCommands:
                    description: Shell commands that run, as one script, once the host has become a Node.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  preKubeadmCommands:
                    description: Shell commands that run, as one script, before etcd and kubeadm start.
                    items:
                      maxLength: 1048576
                      type: string
                    maxItems: 1000
                    type: array
                  useExperimentalRetryJoin:
                    enum:
                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                    x-kubernetes-preserve-unknown-fields: true
                  users:
                    description: Users to create on the host.
                    items:
                      description: A user to create on the host.
                      properties:
                        gecos:
                          description: The full name of the user, or a comment.
                          maxLength: 16384
                          type: string
                        groups:
                          description: The supplementary groups of the user, as a comma-separated list.
                          maxLength: 16384
                          type: string
                        homeDir:
                          description: The home directory of the user.
                          maxLength: 16384
                          type: string
                        inactive:
                          description: >-
                            Whether the account is created as expired, so that nobody can log in to it. The
                            default is false.
                          type: boolean
                        lockPassword:
                          description: Whether password logins are disabled. The default is true.
                          type: boolean
                        name:
                          description: The login name of the user.
                          maxLength: 16384
                          type: string
                        passwd:
                          description: The hash of the user's password.
                          maxLength: 16384
                          type: string
                        passwdFrom:
                          description: A Secret key that holds the hash of the user's password, instead of passwd.
                          properties:
                            secret:
                              description: The Secret, in the same namespace, and the key that holds the value.
                              properties:
                                key:
                                  description: The key in the Secret's data.
                                  maxLength: 16384
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 16384
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secret
                          type: object
                        primaryGroup:
                          description: The primary group of the user.
                          maxLength: 16384
                          type: string
                        shell:
                          description: The login shell of the user.
                          maxLength: 16384
                          type: string
                        sshAuthorizedKeys:
                          description: The SSH public keys that may log in as the user.
                          items:
                            maxLength: 1048576
                            type: string
                          maxItems: 1000
                          type: array
                        sudo:
                          description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                          maxLength: 16384
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                  verbosity:
                    description: The level of kubeadm's log.
                    format: int32
                    maximum: 2147483647
                    type: integer
                type: object
              machineNaming:
                description: How new Machines are named.
                properties:
                  template:
                    description: >-
                      A Go template for the name of a Machine and of its infrastructure machine. It
                      must have {{ .random }}, and may have {{ .cluster.name }} and {{
                      .kubeadmControlPlane.name }}. The default is the control plane's name, a hyphen and five random
                      characters.
                    maxLength: 256
                    type: string
                type: object
              machineNamingStrategy:
                enum:
                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                x-kubernetes-preserve-unknown-fields: true
              machineTemplate:
                description: The template for the control-plane Machines.
                properties:
                  infrastructureRef:
                    enum:
                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                    x-kubernetes-preserve-unknown-fields: true
                  metadata:
                    description: >-
                      Labels and annotations for each Machine and its infrastructure machine. Changes
                      are applied in place.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                    type: object
                  nodeDeletionTimeout:
                    enum:
                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                    x-kubernetes-preserve-unknown-fields: true
                  nodeDrainTimeout:
                    enum:
                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                    x-kubernetes-preserve-unknown-fields: true
                  nodeVolumeDetachTimeout:
                    enum:
                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                    x-kubernetes-preserve-unknown-fields: true
                  readinessGates:
                    enum:
                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: >-
                      Fields for each Machine's spec. A change to infrastructureRef replaces the
                      Machines, and all other changes are applied in place.
                    properties:
                      deletion:
                        description: Timeouts for the steps that Cluster API takes to delete a Machine.
                        properties:
                          nodeDeletionTimeoutSeconds:
                            description: >-
                              The number of seconds to keep trying to delete the Node. The default is 10, and
                              0 means no limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeDrainTimeoutSeconds:
                            description: The number of seconds to spend draining the Node. 0 means no limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          nodeVolumeDetachTimeoutSeconds:
                            description: >-
                              The number of seconds to wait for the Node's volumes to be detached. 0 means no
                              limit.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                      infrastructureRef:
                        description: >-
                          A reference to the infrastructure provider's machine template, in this
                          namespace.
                        properties:
                          apiGroup:
                            description: The API group of the referenced object, without a version.
                            maxLength: 16384
                            type: string
                          kind:
                            description: The kind of the referenced object.
                            maxLength: 16384
                            type: string
                          name:
                            description: The name of the referenced object.
                            maxLength: 16384
                            type: string
                        required:
                        - apiGroup
                        - kind
                        - name
                        type: object
                      readinessGates:
                        description: Additional conditions that count towards a Machine's Ready condition.
                        items:
                          description: A condition that counts towards a Machine's Ready condition.
                          properties:
                            conditionType:
                              description: The condition's type.
                              maxLength: 16384
                              type: string
                            polarity:
                              description: "The polarity of the condition: Positive if it is normally true, and Negative if it is normally false. The default is Positive."
                              enum:
                              - Positive
                              - Negative
                              type: string
                          required:
                          - conditionType
                          type: object
                        maxItems: 28
                        type: array
                        x-kubernetes-list-map-keys:
                        - conditionType
                        x-kubernetes-list-type: map
                      taints:
                        description: >-
                          Taints for the Nodes. This field requires Cluster API's feature gate
                          MachineTaintPropagation.
                        items:
                          description: A taint that Cluster API puts on a Machine's Node.
                          properties:
                            effect:
                              description: "The effect of the taint: NoSchedule, PreferNoSchedule or NoExecute."
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: The key of the taint.
                              maxLength: 16384
                              type: string
                            propagation:
                              description: "When the taint is applied: Always keeps it on the Node, and OnInitialization sets it once."
                              enum:
                              - Always
                              - OnInitialization
                              type: string
                            value:
                              description: The value of the taint.
                              maxLength: 1048576
                              type: string
                          required:
                          - effect
                          - key
                          - propagation
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - key
                        - effect
                        x-kubernetes-list-type: map
                    required:
                    - infrastructureRef
                    type: object
                  taints:
                    enum:
                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-validations:
                - message: spec.machineTemplate.spec is required
                  rule: has(self.spec)
              remediation:
                description: >-
                  The timeouts after which a failed Machine is replaced. No MachineHealthCheck is
                  required.
                properties:
                  maxRetry:
                    description: >-
                      How often in a row the replacement of a failed Machine is itself replaced for
                      failing. After that, the next attempt waits for minHealthyPeriodSeconds. By
                      default there is no limit.
                    format: int32
                    maximum: 2147483647
                    type: integer
                  minHealthyPeriodSeconds:
                    description: >-
                      The number of seconds after a remediation from which the next one does not
                      count as a retry. The default is 3600.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  retryPeriodSeconds:
                    description: >-
                      The least number of seconds between a remediation and its retry. The default is
                      0.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  startupTimeoutSeconds:
                    description: >-
                      The number of seconds that a new Machine's host may take to appear before the
                      Machine is replaced. The default is 1200, and 0 disables the timeout.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                  unhealthyTimeoutSeconds:
                    description: >-
                      The number of seconds that a host may be unresponsive, or its stacked etcd
                      member unhealthy, before the Machine is replaced. The default is 300, and 0 disables
                      the timeout.
                    format: int32
                    maximum: 2147483647
                    minimum: 0.0
                    type: integer
                type: object
              remediationStrategy:
                enum:
                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                default: 1
                description: >-
                  The number of control-plane Machines, from 1 to 9. With stacked etcd the number
                  must be odd.
                format: int32
                maximum: 9.0
                minimum: 1.0
                type: integer
              rollout:
                description: Settings for rolling out new Machines.
                properties:
                  after:
                    description: >-
                      A time that triggers a rollout. Once it has passed, Machines that were created
                      before it are replaced.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  before:
                    description: Triggers that replace a Machine ahead of a deadline.
                    properties:
                      certificatesExpiryDays:
                        description: >-
                          The number of days before its certificates expire at which a Machine is
                          replaced. The default is a third of the certificates' lifetime, and the value is capped
                          at two thirds.
                        format: int32
                        maximum: 2147483647
                        minimum: 1.0
                        type: integer
                    type: object
                  maxSurge:
                    description: >-
                      The number of Machines that may exist above spec.replicas during a rollout.
                      These Machines boot in parallel. The default is 1.
                    format: int32
                    maximum: 9.0
                    minimum: 0.0
                    type: integer
                  strategy:
                    description: The strategy, as a KubeadmControlPlane has it.
                    properties:
                      inPlace:
                        description: Settings for InPlace.
                        properties:
                          fetchCommands:
                            description: >-
                              Commands that a host runs when it lacks a version, before any host restarts.
                              They leave programs in the folder $DESTINATION, for $KUBERNETES_VERSION and
                              $ETCD_VERSION, and may import images. They must not change what runs. A program that
                              they do not provide is downloaded.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 100
                            type: array
                          kubernetesReleaseURL:
                            description: >-
                              Where hosts download kubeadm, the kubelet and kubectl, as
                              URL/VERSION/bin/linux/ARCH/PROGRAM with the checksum in PROGRAM.sha256. The default is
                              https://dl.k8s.io/release.
                            maxLength: 2048
                            pattern: ^\s*(https?://[^\s"\\]+)?\s*$
                            type: string
                        type: object
                      rollingUpdate:
                        description: Settings for RollingUpdate.
                        properties:
                          maxSurge:
                            description: The same as spec.rollout.maxSurge.
                            maxLength: 16384
                            maximum: 9.0
                            minimum: 0.0
                            x-kubernetes-int-or-string: true
                        type: object
                      type:
                        description: >-
                          RollingUpdate, the default, replaces the Machines. InPlace changes versions,
                          the components' and the kubelet's settings, files and certificates on the same
                          Machines, and replaces them for anything else. It applies to dedicated etcd too,
                          unless that has a strategy of its own.
                        enum:
                        - RollingUpdate
                        - InPlace
                        type: string
                    type: object
                type: object
              rolloutAfter:
                enum:
                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                x-kubernetes-preserve-unknown-fields: true
              rolloutBefore:
                enum:
                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                x-kubernetes-preserve-unknown-fields: true
              rolloutStrategy:
                enum:
                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                x-kubernetes-preserve-unknown-fields: true
              version:
                description: >-
                  The Kubernetes version, v1.31 or later. A change is rolled out, and may raise
                  the minor version by at most one.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: spec.version must be a Kubernetes version from v1.31 on, such as v1.34.3
                  rule: >-
                    self.matches('^\\s*v?1[.](3[1-9]|[4-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?\\s*$')
            required:
            - version
            - machineTemplate
            type: object
            x-kubernetes-validations:
            - message: spec.rollout.maxSurge can be 0 only from three replicas
              rule: "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3"
            - message: spec.replicas must be odd with stacked etcd
              rule: >-
                self.replicas % 2 == 1 || (has(self.etcd) && has(self.etcd.dedicated)) ||
                ((has(self.etcd) && has(self.etcd.clusterRef)) || (has(self.etcd) &&
                has(self.etcd.external)) || (has(self.kubeadmConfigSpec) &&
                has(self.kubeadmConfigSpec.clusterConfiguration) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd) &&
                has(self.kubeadmConfigSpec.clusterConfiguration.etcd.external)))
            - message: >-
                spec.backup is for stacked and dedicated etcd; with spec.etcd.clusterRef, set
                it on the EtcdadmCluster
              rule: "!has(self.backup) || !((has(self.etcd) && has(self.etcd.clusterRef)) || (has(self.etcd) && has(self.etcd.external)) || (has(self.kubeadmConfigSpec) && has(self.kubeadmConfigSpec.clusterConfiguration) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd.external)))"
            - message: >-
                spec.etcd cannot be changed to another etcd, which would not have the cluster's
                data
              rule: >-
                ((has(self.etcd) && has(self.etcd.clusterRef)) || (has(self.etcd) &&
                has(self.etcd.external)) || (has(self.kubeadmConfigSpec) &&
                has(self.kubeadmConfigSpec.clusterConfiguration) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd) &&
                has(self.kubeadmConfigSpec.clusterConfiguration.etcd.external))) ==
                ((has(oldSelf.etcd) && has(oldSelf.etcd.clusterRef)) || (has(oldSelf.etcd) &&
                has(oldSelf.etcd.external)) || (has(oldSelf.kubeadmConfigSpec) &&
                has(oldSelf.kubeadmConfigSpec.clusterConfiguration) && has(oldSelf.kubeadmConfigSpec.clusterConfiguration.etcd) &&
                has(oldSelf.kubeadmConfigSpec.clusterConfiguration.etcd.external))) &&
                !((has(oldSelf.etcd) && has(oldSelf.etcd.external)) && (has(self.etcd) &&
                has(self.etcd.clusterRef))) && !((has(oldSelf.etcd) && has(oldSelf.etcd.clusterRef)) &&
                (has(self.etcd) && has(self.etcd.external))) && !((has(oldSelf.etcd) &&
                has(oldSelf.etcd.clusterRef)) && (has(self.etcd) && has(self.etcd.clusterRef)) &&
                self.etcd.clusterRef != oldSelf.etcd.clusterRef)
            - message: >-
                spec.rollout.strategy.rollingUpdate.maxSurge disagrees with
                spec.rollout.maxSurge
              rule: "!(has(self.rollout) && has(self.rollout.strategy) && has(self.rollout.strategy.rollingUpdate) && has(self.rollout.strategy.rollingUpdate.maxSurge)) || !(has(self.rollout) && has(self.rollout.maxSurge)) || type(self.rollout.strategy.rollingUpdate.maxSurge) != int || self.rollout.strategy.rollingUpdate.maxSurge == self.rollout.maxSurge"
            - message: >-
                spec.kubeadmConfigSpec.clusterConfiguration.dns.imageRepository disagrees with
                spec.addons.coreDNS.imageRepository
              rule: "!(has(self.kubeadmConfigSpec) && has(self.kubeadmConfigSpec.clusterConfiguration) && has(self.kubeadmConfigSpec.clusterConfiguration.dns) && has(self.kubeadmConfigSpec.clusterConfiguration.dns.imageRepository)) || !(has(self.addons) && has(self.addons.coreDNS) && has(self.addons.coreDNS.imageRepository)) || self.kubeadmConfigSpec.clusterConfiguration.dns.imageRepository == self.addons.coreDNS.imageRepository"
            - message: >-
                spec.kubeadmConfigSpec.clusterConfiguration.dns.imageTag disagrees with
                spec.addons.coreDNS.imageTag
              rule: "!(has(self.kubeadmConfigSpec) && has(self.kubeadmConfigSpec.clusterConfiguration) && has(self.kubeadmConfigSpec.clusterConfiguration.dns) && has(self.kubeadmConfigSpec.clusterConfiguration.dns.imageTag)) || !(has(self.addons) && has(self.addons.coreDNS) && has(self.addons.coreDNS.imageTag)) || self.kubeadmConfigSpec.clusterConfiguration.dns.imageTag == self.addons.coreDNS.imageTag"
            - message: >-
                spec.kubeadmConfigSpec.clusterConfiguration.etcd.external disagrees with
                spec.etcd.stacked
              rule: "!(has(self.kubeadmConfigSpec) && has(self.kubeadmConfigSpec.clusterConfiguration) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd.external)) || !(has(self.etcd) && has(self.etcd.stacked)) || false"
            - message: >-
                spec.kubeadmConfigSpec.clusterConfiguration.etcd.external disagrees with
                spec.etcd.dedicated
              rule: "!(has(self.kubeadmConfigSpec) && has(self.kubeadmConfigSpec.clusterConfiguration) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd) && has(self.kubeadmConfigSpec.clusterConfiguration.etcd.external)) || !(has(self.etcd) && has(self.etcd.dedicated)) || false"
          status:
            description: The observed state of the QuorateControlPlane.
            properties:
              availableReplicas:
                description: The number of Machines that are Available.
                format: int32
                type: integer
              backup:
                description: The observed state of backups, if spec.backup is set and etcd is stacked.
                properties:
                  lastSnapshot:
                    description: The name of the newest verified EtcdSnapshot.
                    type: string
                  lastSnapshotTime:
                    description: The time at which the newest verified snapshot was taken.
                    format: date-time
                    type: string
                  message:
                    description: A human-readable explanation of the reason.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      The time at which the next scheduled snapshot is due. The time is in the past
                      until that snapshot has been taken.
                    format: date-time
                    type: string
                  reason:
                    description: >-
                      The reason why backups are failing, as one CamelCase word. It is absent while
                      backups work.
                    type: string
                  restorable:
                    description: >-
                      The stretches of time, any moment of which the continuous backup can restore,
                      oldest first. There are several only after a gap. The end of the last is brought
                      up to date every five minutes.
                    items:
                      description: A stretch of time without a gap.
                      properties:
                        from:
                          description: The first moment that can be restored.
                          format: date-time
                          type: string
                        until:
                          description: >-
                            The time by which every write is stored. If etcd was idle then, restore latest
                            or the time of its last write.
                          format: date-time
                          type: string
                      required:
                      - from
                      - until
                      type: object
                    type: array
                  warning:
                    description: "A problem that does not stop backups, such as a store that is unencrypted without setting unencrypted: true."
                    type: string
                type: object
              conditions:
                description: >-
                  The conditions of the control plane. Available is true while the Kubernetes API
                  works, and Ready is true while the control plane also matches its spec.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              etcd:
                description: The observed state of etcd, in any topology.
                properties:
                  endpoints:
                    description: The client URLs of etcd.
                    items:
                      type: string
                    type: array
                  members:
                    description: >-
                      The members of etcd. For an external etcd, each entry describes the server that
                      answers at one endpoint.
                    items:
                      description: One etcd member.
                      properties:
                        alarms:
                          description: "The alarms that the member has raised: NOSPACE or CORRUPT."
                          items:
                            type: string
                          type: array
                        certificateExpiry:
                          description: The time at which the member's serving certificate expires.
                          format: date-time
                          type: string
                        clientURL:
                          description: The URL at which clients reach the member.
                          type: string
                        databaseSize:
                          description: >-
                            The size of the member's database file in MiB, rounded up to two significant
                            digits, such as 120Mi.
                          type: string
                        healthy:
                          description: Whether the member answers, has a leader and is up to date.
                          type: boolean
                        id:
                          description: The member id, in hexadecimal as etcdctl prints it.
                          type: string
                        leader:
                          description: Whether the member is the leader.
                          type: boolean
                        learner:
                          description: Whether the member is a learner, which is catching up and has no vote.
                          type: boolean
                        machine:
                          description: >-
                            The name of the Machine that the member runs on. It is absent if the member has
                            no Machine.
                          type: string
                        message:
                          description: The reason why the member is not healthy.
                          type: string
                        peerURL:
                          description: The URL at which the other members reach the member.
                          type: string
                        unhealthySince:
                          description: The time from which the member's failure counts towards its replacement.
                          format: date-time
                          type: string
                        version:
                          description: The etcd version of the member.
                          type: string
                      required:
                      - healthy
                      - id
                      - leader
                      - learner
                      - peerURL
                      type: object
                    type: array
                type: object
              initialization:
                description: The initialization milestones that Cluster API waits for.
                properties:
                  controlPlaneInitialized:
                    description: Whether the Kubernetes API has answered, so that workers can join.
                    type: boolean
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: The number of Machines that are Ready.
                format: int32
                type: integer
              replicas:
                description: The number of Machines, including those that are being deleted.
                format: int32
                type: integer
              selector:
                description: The label selector of the Machines.
                type: string
              upToDateReplicas:
                description: The number of Machines that are not due to be replaced.
                format: int32
                type: integer
              version:
                description: The lowest Kubernetes version that is running.
                type: string
              versions:
                description: The Kubernetes versions that are running, oldest first.
                items:
                  description: The number of Machines that run one Kubernetes version.
                  properties:
                    replicas:
                      description: The number of Machines that run this version.
                      format: int32
                      type: integer
                    version:
                      description: A Kubernetes version.
                      type: string
                  required:
                  - replicas
                  - version
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - version
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: QuorateControlPlane
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: quoratecontrolplanetemplates.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateControlPlaneTemplate
    plural: quoratecontrolplanetemplates
    shortNames:
    - qcpt
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A template from which a ClusterClass creates a QuorateControlPlane.
        properties:
          spec:
            description: The desired state of the template.
            properties:
              template:
                description: The metadata and spec of the control planes that are created from this template.
                properties:
                  metadata:
                    description: Labels and annotations for the control plane.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: The desired state of the QuorateControlPlane.
                    properties:
                      addons:
                        description: Settings for CoreDNS and kube-proxy. A change replaces no Machine.
                        properties:
                          coreDNS:
                            description: >-
                              Settings for CoreDNS. After the first installation, Quorate updates only its
                              image and its role.
                            properties:
                              enabled:
                                description: Whether Quorate installs and updates CoreDNS. The default is true.
                                type: boolean
                              imageRepository:
                                description: >-
                                  The repository that holds the image named coredns. The default is the
                                  repository of the other images.
                                maxLength: 16384
                                type: string
                              imageTag:
                                description: >-
                                  The tag of the CoreDNS image. The default is the tag that kubeadm uses for the
                                  control plane's version.
                                maxLength: 16384
                                type: string
                            type: object
                          kubeProxy:
                            description: Settings for kube-proxy. Its image follows the control plane's version.
                            properties:
                              configuration:
                                description: Fields of a KubeProxyConfiguration, such as mode.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              enabled:
                                description: Whether Quorate installs and updates kube-proxy. The default is true.
                                type: boolean
                            type: object
                        type: object
                      backup:
                        description: Backup settings for stacked or dedicated etcd. A change replaces no Machine.
                        properties:
                          continuous:
                            description: >-
                              If set, even to {}, every change is also stored between snapshots, so that any
                              moment can be restored.
                            properties:
                              maxLagSeconds:
                                description: >-
                                  How many seconds of acknowledged writes may be missing from the store. A larger
                                  value means fewer requests to the store. The default is 10.
                                format: int32
                                maximum: 600.0
                                minimum: 2.0
                                type: integer
                              retentionHours:
                                description: For how many hours back every moment can be restored. The default is 24.
                                format: int32
                                maximum: 8784.0
                                minimum: 1.0
                                type: integer
                            type: object
                          retention:
                            description: How many of the snapshots that Quorate takes automatically are kept.
                            properties:
                              count:
                                description: The number of snapshots to keep. The default is 10.
                                format: int32
                                maximum: 1000.0
                                minimum: 1.0
                                type: integer
                              maxAgeDays:
                                description: >-
                                  The maximum age of a snapshot in days, measured from the newest snapshot. Older
                                  snapshots are deleted, whatever the count. By default there is no age limit.
                                format: int32
                                maximum: 36500.0
                                minimum: 1.0
                                type: integer
                            type: object
                          schedule:
                            description: >-
                              The schedule for snapshots, as a cron expression in UTC, such as "0 */6 * * *"
                              or "@daily". By default no snapshots are scheduled.
                            maxLength: 128
                            type: string
                          store:
                            description: >-
                              The store that snapshots are written to. Once a store is set, Quorate also
                              takes a snapshot before each upgrade.
                            properties:
                              encryption:
                                description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                                minProperties: 1
                                properties:
                                  recipients:
                                    description: >-
                                      The age public keys, each starting with age1, that snapshots are encrypted to.
                                      Taking snapshots needs no private key.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 16
                                    type: array
                                  secretName:
                                    description: >-
                                      The name of a Secret in this namespace that holds private key files from
                                      age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                                      encrypted to its keys as well as to the recipients.
                                    maxLength: 253
                                    type: string
                                type: object
                              folder:
                                description: A folder on a volume that is mounted in the manager's pod.
                                properties:
                                  path:
                                    description: >-
                                      The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                                      --snapshot-root. The default is ROOT/NAMESPACE itself.
                                    maxLength: 512
                                    type: string
                                type: object
                              legacyUnencrypted:
                                description: >-
                                  Set by Quorate on a store that an earlier release accepted with neither
                                  encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                                  field once the store sets one of the two.
                                type: boolean
                              s3:
                                description: A bucket in Amazon S3 or in an S3-compatible server.
                                properties:
                                  bucket:
                                    description: The name of the bucket, which must already exist.
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                  checksums:
                                    description: >-
                                      Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                                      checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                                      and to any other server only after it has rejected an upload without one.
                                    type: boolean
                                  endpoint:
                                    description: >-
                                      The URL of the server, such as https://s3.example:9000. The default is Amazon
                                      S3.
                                    maxLength: 512
                                    type: string
                                  kmsKeyID:
                                    description: >-
                                      The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                                      serverSideEncryption defaults to aws:kms.
                                    maxLength: 2048
                                    type: string
                                  prefix:
                                    description: >-
                                      The prefix of every object key, such as etcd/production. The default is no
                                      prefix.
                                    maxLength: 512
                                    type: string
                                  region:
                                    description: The region of the bucket. The default is us-east-1.
                                    maxLength: 64
                                    type: string
                                  secretName:
                                    description: >-
                                      The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                                      AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                                      the CAs to trust instead of the system's CAs.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  serverSideEncryption:
                                    description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                                    enum:
                                    - AES256
                                    - aws:kms
                                    - aws:kms:dsse
                                    type: string
                                  virtualHostedStyle:
                                    description: >-
                                      Whether the bucket is named in the host name instead of the path, which some
                                      servers require. The default is false.
                                    type: boolean
                                required:
                                - bucket
                                - secretName
                                type: object
                              unencrypted:
                                description: >-
                                  Whether to store snapshots without encryption. Anyone who can read the store
                                  can then read the cluster's Secrets. The default is false.
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: a store has exactly one of s3 and folder
                              rule: has(self.s3) != has(self.folder)
                            - message: "a store cannot have both encryption and unencrypted: true"
                              rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                        required:
                        - store
                        type: object
                      certificates:
                        description: >-
                          Settings for rotating the cluster's CA, the front proxy's CA and the
                          service-account key.
                        properties:
                          holdRotation:
                            description: >-
                              Whether a rotation waits before its last phase, while old and new credentials
                              both work.
                            type: boolean
                          rotateCAAfter:
                            description: >-
                              A time that triggers a rotation. Once it has passed, the cluster's CA, the
                              front proxy's CA and the service-account key are replaced if the first was created
                              before it. The control plane is rolled out four times for that, and each
                              MachineDeployment twice.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                        type: object
                      etcd:
                        description: "The etcd topology: at most one of stacked, dedicated, clusterRef and external. The default is stacked. Only stacked and dedicated can be changed, each to the other, which moves the members while the API serves."
                        maxProperties: 1
                        properties:
                          clusterRef:
                            description: A reference to an EtcdadmCluster that you create for the same Cluster.
                            properties:
                              name:
                                description: The name of the EtcdadmCluster, in this namespace.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          dedicated:
                            description: "Dedicated etcd: the control plane creates, updates and deletes an EtcdadmCluster of its own."
                            properties:
                              certificates:
                                description: Settings for the lifetime of new certificates and for rotating the CAs.
                                properties:
                                  clientValiditySeconds:
                                    description: >-
                                      The lifetime of the API server's etcd client certificate, in seconds. The
                                      certificate's Secret is renewed when two thirds of the lifetime are left, and a
                                      control-plane Machine is replaced when one third is left. The default is one year.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 60.0
                                    type: integer
                                  memberValiditySeconds:
                                    description: >-
                                      The lifetime of a member's certificates, in seconds. A Machine is replaced when
                                      a third of the lifetime is left. The default is one year.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 60.0
                                    type: integer
                                  rotateCAAfter:
                                    description: >-
                                      A time that triggers a CA rotation. Once it has passed, etcd's CAs are replaced
                                      if they were created before it. A rotation rolls every etcd and control-plane
                                      Machine out three times.
                                    format: date-time
                                    pattern: >-
                                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                    type: string
                                type: object
                              etcdadmConfigSpec:
                                description: >-
                                  The bootstrap configuration of each etcd host. A change replaces the etcd
                                  Machines.
                                properties:
                                  advertiseNetworks:
                                    description: >-
                                      Networks in CIDR notation, in order of preference. A member advertises its
                                      first address in one of these networks. By default it advertises the address of its
                                      default route.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 16
                                    type: array
                                  bottlerocketConfig:
                                    description: Ignored, because Bottlerocket is not supported.
                                    properties:
                                      adminImage:
                                        maxLength: 16384
                                        type: string
                                      boot:
                                        properties:
                                          bootKernelParameters:
                                            additionalProperties:
                                              items:
                                                maxLength: 16384
                                                type: string
                                              maxItems: 1000
                                              type: array
                                            maxProperties: 1000
                                            type: object
                                        type: object
                                      bootstrapImage:
                                        maxLength: 16384
                                        type: string
                                      controlImage:
                                        maxLength: 16384
                                        type: string
                                      customBootstrapContainers:
                                        items:
                                          properties:
                                            essential:
                                              type: boolean
                                            image:
                                              maxLength: 16384
                                              type: string
                                            mode:
                                              maxLength: 16384
                                              type: string
                                            name:
                                              maxLength: 16384
                                              type: string
                                            superpowered:
                                              type: boolean
                                            userData:
                                              maxLength: 1048576
                                              type: string
                                          type: object
                                        maxItems: 1000
                                        type: array
                                      customHostContainers:
                                        items:
                                          properties:
                                            essential:
                                              type: boolean
                                            image:
                                              maxLength: 16384
                                              type: string
                                            mode:
                                              maxLength: 16384
                                              type: string
                                            name:
                                              maxLength: 16384
                                              type: string
                                            superpowered:
                                              type: boolean
                                            userData:
                                              maxLength: 1048576
                                              type: string
                                          type: object
                                        maxItems: 1000
                                        type: array
                                      etcdImage:
                                        maxLength: 16384
                                        type: string
                                      kernel:
                                        properties:
                                          sysctlSettings:
                                            additionalProperties:
                                              maxLength: 16384
                                              type: string
                                            maxProperties: 1000
                                            type: object
                                        type: object
                                      pauseImage:
                                        maxLength: 16384
                                        type: string
                                    type: object
                                  certBundles:
                                    description: CA certificates to add to the host's trust store.
                                    items:
                                      description: A bundle of CA certificates to trust.
                                      properties:
                                        data:
                                          description: The CA certificates, in PEM.
                                          maxLength: 1048576
                                          type: string
                                        name:
                                          description: The name of the bundle.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - data
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  cipherSuites:
                                    description: >-
                                      The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                                      Go names.
                                    maxLength: 16384
                                    type: string
                                  cloudInitConfig:
                                    description: The etcd release to install, its download source and its install directory.
                                    properties:
                                      etcdReleaseSHA256:
                                        description: >-
                                          The SHA-256 of the archive, in hexadecimal. By default a download is verified
                                          against the SHA256SUMS file beside the archive.
                                        maxLength: 128
                                        type: string
                                        x-kubernetes-validations:
                                        - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                                          rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                                      etcdReleaseURL:
                                        description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                                        maxLength: 16384
                                        type: string
                                      imageRepository:
                                        description: >-
                                          The repository from which etcd's container image is pulled, if the host has no
                                          etcd and no archive is named. The default is the control plane's imageRepository,
                                          or registry.k8s.io. A change replaces no Machine.
                                        maxLength: 512
                                        type: string
                                      installDir:
                                        description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                                        maxLength: 16384
                                        type: string
                                      version:
                                        description: >-
                                          The etcd version. If no version is set, a new cluster gets kubeadm's version
                                          where that is safe and otherwise Quorate's default, and keeps it.
                                        maxLength: 128
                                        type: string
                                        x-kubernetes-validations:
                                        - message: >-
                                            version must be an etcd version from 3.4 on, such as 3.6.17 or
                                            v3.5.16-eks-1-31-7
                                          rule: >-
                                            self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                                    type: object
                                  etcdadmBuiltin:
                                    description: Ignored, because Quorate does not run etcdadm.
                                    type: boolean
                                  etcdadmInstallCommands:
                                    description: Ignored, because Quorate does not run etcdadm.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  extraArgs:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: >-
                                      Additional etcd flags, by name, such as heartbeat-interval. Flags that Quorate
                                      manages are rejected.
                                    maxProperties: 100
                                    type: object
                                  files:
                                    description: Files to write on the host.
                                    items:
                                      description: A file to write on the host.
                                      properties:
                                        append:
                                          description: Whether to append to the file if it exists. The default is false.
                                          type: boolean
                                        content:
                                          description: The content of the file. Jinja is expanded.
                                          maxLength: 1048576
                                          type: string
                                        contentFormat:
                                          description: >-
                                            Template makes the content of a control plane's file a Go template, which may
                                            have {{ .controlPlane.version }} and quoted text. The default is Raw.
                                          enum:
                                          - Raw
                                          - Template
                                          type: string
                                        contentFrom:
                                          description: >-
                                            A Secret key that holds the content of the file, instead of content. The value
                                            is written byte for byte.
                                          properties:
                                            secret:
                                              description: The Secret, in the same namespace, and the key that holds the value.
                                              properties:
                                                key:
                                                  description: The key in the Secret's data.
                                                  maxLength: 16384
                                                  type: string
                                                name:
                                                  description: The Secret's name.
                                                  maxLength: 16384
                                                  type: string
                                              required:
                                              - key
                                              - name
                                              type: object
                                          required:
                                          - secret
                                          type: object
                                        encoding:
                                          description: The encoding of the content. Jinja is never expanded in encoded content.
                                          enum:
                                          - base64
                                          - gzip
                                          - gzip+base64
                                          type: string
                                        owner:
                                          description: >-
                                            The owner of the file, such as root:root. The owner may be a user from the
                                            users field.
                                          maxLength: 16384
                                          type: string
                                        path:
                                          description: The absolute path of the file.
                                          maxLength: 16384
                                          type: string
                                        permissions:
                                          description: The mode of the file in octal, such as "0640". The default is "0644".
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - path
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  format:
                                    description: The format of the bootstrap data. Only cloud-config, the default, is supported.
                                    maxLength: 64
                                    type: string
                                    x-kubernetes-validations:
                                    - message: format must be cloud-config; bottlerocket is not supported
                                      rule: self in ['', 'cloud-config']
                                  ntp:
                                    description: NTP settings for the host.
                                    properties:
                                      enabled:
                                        description: Whether to set up an NTP client. The default is true.
                                        type: boolean
                                      servers:
                                        description: The NTP servers to use.
                                        items:
                                          maxLength: 16384
                                          type: string
                                        maxItems: 1000
                                        type: array
                                    type: object
                                  postEtcdadmCommands:
                                    description: Shell commands that run, as one script, once etcd is up. Jinja is expanded.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  preEtcdadmCommands:
                                    description: >-
                                      Shell commands that run, as one script, before etcd is installed. Jinja is
                                      expanded.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  proxy:
                                    description: The HTTP proxy that the host uses to download etcd, and that containerd uses.
                                    properties:
                                      httpProxy:
                                        description: The URL of the proxy for HTTP requests.
                                        maxLength: 16384
                                        type: string
                                      httpsProxy:
                                        description: The URL of the proxy for HTTPS requests.
                                        maxLength: 16384
                                        type: string
                                      noProxy:
                                        description: Hosts, domains and networks that are reached without the proxy.
                                        items:
                                          maxLength: 1048576
                                          type: string
                                        maxItems: 1000
                                        type: array
                                    type: object
                                  quota:
                                    description: >-
                                      The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                                      quantity such as 8Gi. The default is etcd's own, 2Gi.
                                    maxLength: 16384
                                    x-kubernetes-int-or-string: true
                                  registryMirror:
                                    description: A registry mirror that containerd uses for public.ecr.aws.
                                    properties:
                                      caCert:
                                        description: >-
                                          The CA certificate of the mirror, in PEM. By default the mirror's certificate
                                          is verified against the host's trust store.
                                        maxLength: 1048576
                                        type: string
                                      endpoint:
                                        description: The host and port of the mirror, optionally followed by a path.
                                        maxLength: 16384
                                        type: string
                                      insecureSkipVerify:
                                        description: >-
                                          Whether to skip verification of the mirror's certificate. The default is false.
                                          It cannot be combined with caCert.
                                        type: boolean
                                    type: object
                                  users:
                                    description: Users to create on the host.
                                    items:
                                      description: A user to create on the host.
                                      properties:
                                        gecos:
                                          description: The full name of the user, or a comment.
                                          maxLength: 16384
                                          type: string
                                        groups:
                                          description: The supplementary groups of the user, as a comma-separated list.
                                          maxLength: 16384
                                          type: string
                                        homeDir:
                                          description: The home directory of the user.
                                          maxLength: 16384
                                          type: string
                                        inactive:
                                          description: >-
                                            Whether the account is created as expired, so that nobody can log in to it. The
                                            default is false.
                                          type: boolean
                                        lockPassword:
                                          description: Whether password logins are disabled. The default is true.
                                          type: boolean
                                        name:
                                          description: The login name of the user.
                                          maxLength: 16384
                                          type: string
                                        passwd:
                                          description: The hash of the user's password.
                                          maxLength: 16384
                                          type: string
                                        passwdFrom:
                                          description: A Secret key that holds the hash of the user's password, instead of passwd.
                                          properties:
                                            secret:
                                              description: The Secret, in the same namespace, and the key that holds the value.
                                              properties:
                                                key:
                                                  description: The key in the Secret's data.
                                                  maxLength: 16384
                                                  type: string
                                                name:
                                                  description: The Secret's name.
                                                  maxLength: 16384
                                                  type: string
                                              required:
                                              - key
                                              - name
                                              type: object
                                          required:
                                          - secret
                                          type: object
                                        primaryGroup:
                                          description: The primary group of the user.
                                          maxLength: 16384
                                          type: string
                                        shell:
                                          description: The login shell of the user.
                                          maxLength: 16384
                                          type: string
                                        sshAuthorizedKeys:
                                          description: The SSH public keys that may log in as the user.
                                          items:
                                            maxLength: 1048576
                                            type: string
                                          maxItems: 1000
                                          type: array
                                        sudo:
                                          description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  version:
                                    description: The etcd version. It applies only if cloudInitConfig.version is not set.
                                    maxLength: 128
                                    type: string
                                    x-kubernetes-validations:
                                    - message: >-
                                        version must be an etcd version from 3.4 on, such as 3.6.17 or
                                        v3.5.16-eks-1-31-7
                                      rule: >-
                                        self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                                type: object
                              infrastructureRef:
                                description: >-
                                  The infrastructure machine template for the etcd Machines. The default is the
                                  control plane's template.
                                properties:
                                  apiGroup:
                                    description: The API group of the referenced object, without a version.
                                    maxLength: 16384
                                    type: string
                                  kind:
                                    description: The kind of the referenced object.
                                    maxLength: 16384
                                    type: string
                                  name:
                                    description: The name of the referenced object.
                                    maxLength: 16384
                                    type: string
                                required:
                                - apiGroup
                                - kind
                                - name
                                type: object
                              machineTemplate:
                                description: >-
                                  Labels, annotations and deletion timeouts for the etcd Machines. Changes are
                                  applied in place.
                                properties:
                                  metadata:
                                    description: >-
                                      Labels and annotations for each Machine, its infrastructure machine and its
                                      EtcdadmConfig.
                                    properties:
                                      annotations:
                                        additionalProperties:
                                          maxLength: 1048576
                                          type: string
                                        description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                                        maxProperties: 1000
                                        type: object
                                      labels:
                                        additionalProperties:
                                          maxLength: 16384
                                          type: string
                                        description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                                        maxProperties: 1000
                                        type: object
                                    type: object
                                  spec:
                                    description: Fields for each Machine's spec.
                                    properties:
                                      deletion:
                                        description: >-
                                          Timeouts for the steps that Cluster API takes to delete a Machine. They matter
                                          only if you register the etcd host as a Node.
                                        properties:
                                          nodeDeletionTimeoutSeconds:
                                            description: >-
                                              The number of seconds to keep trying to delete the Node. The default is 10, and
                                              0 means no limit.
                                            format: int32
                                            maximum: 2147483647
                                            minimum: 0.0
                                            type: integer
                                          nodeDrainTimeoutSeconds:
                                            description: The number of seconds to spend draining the Node. 0 means no limit.
                                            format: int32
                                            maximum: 2147483647
                                            minimum: 0.0
                                            type: integer
                                          nodeVolumeDetachTimeoutSeconds:
                                            description: >-
                                              The number of seconds to wait for the Node's volumes to be detached. 0 means no
                                              limit.
                                            format: int32
                                            maximum: 2147483647
                                            minimum: 0.0
                                            type: integer
                                        type: object
                                    type: object
                                type: object
                              remediation:
                                description: >-
                                  The timeouts after which a failed etcd Machine is replaced. If the etcd
                                  Machines use the control plane's template, each timeout defaults to the control plane's
                                  where that is longer.
                                properties:
                                  startupTimeoutSeconds:
                                    description: >-
                                      The number of seconds that a new Machine's host may take to appear before the
                                      Machine is replaced. The default is 1200, and 0 disables the timeout.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  unhealthyTimeoutSeconds:
                                    description: >-
                                      The number of seconds that a member may be unhealthy, or a new member may take
                                      to catch up, before its Machine is replaced. The default is 300, and 0 disables
                                      the timeout.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                type: object
                              replicas:
                                description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                                enum:
                                - 1
                                - 3
                                - 5
                                - 7
                                - 9
                                format: int32
                                type: integer
                              rollout:
                                description: Settings for rolling out new etcd Machines.
                                properties:
                                  after:
                                    description: >-
                                      A time that triggers a rollout. Once it has passed, Machines that were created
                                      before it are replaced.
                                    format: date-time
                                    pattern: >-
                                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                    type: string
                                  maxSurge:
                                    description: >-
                                      The number of Machines that may exist above spec.replicas during a rollout.
                                      These Machines boot in parallel and join etcd one at a time. The default is 1.
                                    format: int32
                                    maximum: 9.0
                                    minimum: 0.0
                                    type: integer
                                  strategy:
                                    description: How a change reaches the Machines.
                                    properties:
                                      inPlace:
                                        description: Settings for InPlace.
                                        properties:
                                          fetchCommands:
                                            description: >-
                                              Commands that a host runs when it lacks a version, before any host restarts.
                                              They leave programs in the folder $DESTINATION, for $KUBERNETES_VERSION and
                                              $ETCD_VERSION, and may import images. They must not change what runs. A program that
                                              they do not provide is downloaded.
                                            items:
                                              maxLength: 1048576
                                              type: string
                                            maxItems: 100
                                            type: array
                                        type: object
                                      type:
                                        description: >-
                                          RollingUpdate, the default, replaces the Machines. InPlace changes etcd's
                                          version, quota and flags, files and certificates on the same Machines, and replaces
                                          them for anything else.
                                        enum:
                                        - RollingUpdate
                                        - InPlace
                                        type: string
                                    type: object
                                type: object
                              version:
                                description: >-
                                  The Kubernetes version of the etcd Machines, which some providers use to pick
                                  an image. By default each new Machine gets the control plane's current version,
                                  and a Kubernetes upgrade alone replaces no etcd Machine.
                                maxLength: 16384
                                type: string
                            type: object
                          external:
                            description: >-
                              An external etcd that you run. Its CA must be in the Secret CLUSTER-etcd, and a
                              client certificate and key in the Secret CLUSTER-apiserver-etcd-client.
                            properties:
                              endpoints:
                                description: >-
                                  The client URLs of the members, such as https://etcd-1.example:2379. A change
                                  replaces the Machines.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 9
                                minItems: 1
                                type: array
                            required:
                            - endpoints
                            type: object
                          stacked:
                            description: "Stacked etcd: a member runs on each control-plane host."
                            properties:
                              advertiseNetworks:
                                description: >-
                                  Networks in CIDR notation, in order of preference. A member advertises its
                                  first address in one of these networks. By default it advertises the address of its
                                  default route.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 16
                                type: array
                              certificates:
                                description: Settings for rotating etcd's CAs.
                                properties:
                                  rotateCAAfter:
                                    description: >-
                                      A time that triggers a CA rotation. Once it has passed, etcd's CAs are replaced
                                      if they were created before it. A rotation rolls every etcd and control-plane
                                      Machine out three times.
                                    format: date-time
                                    pattern: >-
                                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                    type: string
                                type: object
                              cipherSuites:
                                description: >-
                                  The TLS 1.2 cipher suites that etcd accepts, as a comma-separated list of their
                                  Go names.
                                maxLength: 16384
                                type: string
                              etcdReleaseSHA256:
                                description: >-
                                  The SHA-256 of the archive, in hexadecimal. By default a download is verified
                                  against the SHA256SUMS file beside the archive.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: etcdReleaseSHA256 must be 64 hexadecimal digits
                                  rule: self.matches('^\\s*((sha256:)?[0-9A-Fa-f]{64})?\\s*$')
                              etcdReleaseURL:
                                description: "The URL that etcd is downloaded from if the machine image lacks it: either a base URL that is laid out like etcd's releases, or the URL of an archive. By default etcd comes from its container image, or else from its releases on GitHub."
                                maxLength: 16384
                                type: string
                              extraArgs:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: Additional etcd flags, by name. Flags that Quorate manages are rejected.
                                maxProperties: 100
                                type: object
                              imageRepository:
                                description: >-
                                  The repository from which etcd's container image is pulled, if the host has no
                                  etcd and no archive is named. The default is the control plane's imageRepository,
                                  or registry.k8s.io. A change replaces no Machine.
                                maxLength: 512
                                type: string
                              installDir:
                                description: The directory that etcd's binaries are installed in. The default is /opt/bin.
                                maxLength: 16384
                                type: string
                              proxy:
                                description: A proxy for downloading etcd. Nothing else on the host uses it.
                                properties:
                                  httpProxy:
                                    description: The URL of the proxy for HTTP requests.
                                    maxLength: 16384
                                    type: string
                                  httpsProxy:
                                    description: The URL of the proxy for HTTPS requests.
                                    maxLength: 16384
                                    type: string
                                  noProxy:
                                    description: Hosts, domains and networks that are reached without the proxy.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 1000
                                    type: array
                                type: object
                              quota:
                                description: >-
                                  The database size at which etcd raises a NOSPACE alarm, in bytes or as a
                                  quantity such as 8Gi. The default is etcd's own, 2Gi.
                                maxLength: 16384
                                x-kubernetes-int-or-string: true
                              version:
                                description: >-
                                  The etcd version. If no version is set, a new cluster gets kubeadm's version
                                  where that is safe and otherwise Quorate's default, and keeps it.
                                maxLength: 128
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    version must be an etcd version from 3.4 on, such as 3.6.17 or
                                    v3.5.16-eks-1-31-7
                                  rule: >-
                                    self.matches('^\\s*(v?3[.]([4-9]|[1-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?)?\\s*$')
                            type: object
                        type: object
                      kubeadmConfigSpec:
                        description: The bootstrap configuration of each host. A change is rolled out.
                        properties:
                          bootCommands:
                            description: Shell commands that run early in every boot.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          clusterConfiguration:
                            description: >-
                              Settings for the control-plane components. The networks and the endpoint come
                              from the Cluster.
                            properties:
                              apiServer:
                                description: Settings for kube-apiserver.
                                properties:
                                  certSANs:
                                    description: Additional DNS names and IP addresses for the API server's certificate.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  extraArgs:
                                    additionalProperties:
                                      enum:
                                      - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                      x-kubernetes-preserve-unknown-fields: true
                                    description: >-
                                      Additional flags for the component. A flag listed here overrides kubeadm's
                                      value.
                                    items:
                                      description: A command-line flag.
                                      properties:
                                        name:
                                          description: The name of the flag.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: The value of the flag.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraEnvs:
                                    description: Additional environment variables for the component.
                                    items:
                                      description: An environment variable.
                                      properties:
                                        name:
                                          description: The name of the variable.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: The value of the variable.
                                          maxLength: 1048576
                                          type: string
                                        valueFrom:
                                          description: The source of the value, as in a container's env.
                                          maxProperties: 1000
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraVolumes:
                                    description: Additional host files and directories to mount in the component's pod.
                                    items:
                                      description: A host file or directory to mount in a pod.
                                      properties:
                                        hostPath:
                                          description: The path on the host.
                                          maxLength: 16384
                                          type: string
                                        mountPath:
                                          description: The path in the container.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The name of the volume in the pod.
                                          maxLength: 16384
                                          type: string
                                        pathType:
                                          description: The type of the hostPath volume, such as File or DirectoryOrCreate.
                                          maxLength: 16384
                                          type: string
                                        readOnly:
                                          description: Whether the volume is mounted read-only. The default is false.
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  timeoutForControlPlane:
                                    enum:
                                    - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                              apiVersion:
                                enum:
                                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                x-kubernetes-preserve-unknown-fields: true
                              caCertificateValidityPeriodDays:
                                description: >-
                                  The lifetime of the CAs that the control plane creates, in days. The default is
                                  3650. A change replaces no Machine and no CA.
                                format: int32
                                maximum: 36500.0
                                minimum: 1.0
                                type: integer
                              certificateValidityPeriodDays:
                                description: The lifetime of a host's certificates, in days. The default is 365.
                                format: int32
                                maximum: 1095.0
                                minimum: 1.0
                                type: integer
                              certificatesDir:
                                description: >-
                                  The directory of the components' certificates and keys. The default is
                                  /etc/kubernetes/pki.
                                maxLength: 16384
                                type: string
                              clusterName:
                                enum:
                                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                x-kubernetes-preserve-unknown-fields: true
                              controlPlaneEndpoint:
                                description: >-
                                  The host, with a port if needed, at which the cluster's own hosts and workers
                                  reach the API. The default is the Cluster's endpoint, which the management cluster
                                  uses in any case.
                                maxLength: 16384
                                type: string
                              controllerManager:
                                description: Settings for kube-controller-manager.
                                properties:
                                  extraArgs:
                                    additionalProperties:
                                      enum:
                                      - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                      x-kubernetes-preserve-unknown-fields: true
                                    description: >-
                                      Additional flags for the component. A flag listed here overrides kubeadm's
                                      value.
                                    items:
                                      description: A command-line flag.
                                      properties:
                                        name:
                                          description: The name of the flag.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: The value of the flag.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraEnvs:
                                    description: Additional environment variables for the component.
                                    items:
                                      description: An environment variable.
                                      properties:
                                        name:
                                          description: The name of the variable.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: The value of the variable.
                                          maxLength: 1048576
                                          type: string
                                        valueFrom:
                                          description: The source of the value, as in a container's env.
                                          maxProperties: 1000
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraVolumes:
                                    description: Additional host files and directories to mount in the component's pod.
                                    items:
                                      description: A host file or directory to mount in a pod.
                                      properties:
                                        hostPath:
                                          description: The path on the host.
                                          maxLength: 16384
                                          type: string
                                        mountPath:
                                          description: The path in the container.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The name of the volume in the pod.
                                          maxLength: 16384
                                          type: string
                                        pathType:
                                          description: The type of the hostPath volume, such as File or DirectoryOrCreate.
                                          maxLength: 16384
                                          type: string
                                        readOnly:
                                          description: Whether the volume is mounted read-only. The default is false.
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                type: object
                              dns:
                                description: CoreDNS's image, as in spec.addons.coreDNS. A change replaces no Machine.
                                properties:
                                  imageRepository:
                                    description: The same as spec.addons.coreDNS.imageRepository.
                                    maxLength: 16384
                                    type: string
                                  imageTag:
                                    description: The same as spec.addons.coreDNS.imageTag.
                                    maxLength: 16384
                                    type: string
                                type: object
                              encryptionAlgorithm:
                                description: The key algorithm for a host's certificates. The default is RSA-2048.
                                enum:
                                - ECDSA-P256
                                - ECDSA-P384
                                - RSA-2048
                                - RSA-3072
                                - RSA-4096
                                type: string
                              etcd:
                                description: >-
                                  etcd's settings, as a KubeadmControlPlane has them. What spec.etcd says too
                                  must agree.
                                properties:
                                  external:
                                    description: "An etcd on other hosts: the Cluster's EtcdadmCluster if it has one, and otherwise as in spec.etcd.external."
                                    properties:
                                      caFile:
                                        description: A path at which hosts get a copy of etcd's CA certificate.
                                        maxLength: 16384
                                        type: string
                                      certFile:
                                        description: A path at which hosts get a copy of the API server's client certificate.
                                        maxLength: 16384
                                        type: string
                                      endpoints:
                                        description: The client URLs of the members. They are ignored for an EtcdadmCluster.
                                        items:
                                          maxLength: 16384
                                          type: string
                                        maxItems: 50
                                        type: array
                                      keyFile:
                                        description: A path at which hosts get a copy of that certificate's key.
                                        maxLength: 16384
                                        type: string
                                    type: object
                                  local:
                                    description: Settings for stacked etcd.
                                    properties:
                                      dataDir:
                                        description: The directory of etcd's data. The default is /var/lib/etcd.
                                        maxLength: 16384
                                        type: string
                                      extraArgs:
                                        additionalProperties:
                                          enum:
                                          - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                          x-kubernetes-preserve-unknown-fields: true
                                        description: >-
                                          The same as spec.etcd.stacked.extraArgs. It may also have quota-backend-bytes
                                          and cipher-suites.
                                        items:
                                          description: A command-line flag.
                                          properties:
                                            name:
                                              description: The name of the flag.
                                              maxLength: 16384
                                              type: string
                                            value:
                                              description: The value of the flag.
                                              maxLength: 1048576
                                              type: string
                                          required:
                                          - name
                                          type: object
                                        maxItems: 1000
                                        type: array
                                      extraEnvs:
                                        description: Additional environment variables for etcd, without valueFrom.
                                        items:
                                          description: An environment variable.
                                          properties:
                                            name:
                                              description: The name of the variable.
                                              maxLength: 16384
                                              type: string
                                            value:
                                              description: The value of the variable.
                                              maxLength: 1048576
                                              type: string
                                            valueFrom:
                                              description: The source of the value, as in a container's env.
                                              maxProperties: 1000
                                              type: object
                                              x-kubernetes-preserve-unknown-fields: true
                                          required:
                                          - name
                                          type: object
                                        maxItems: 1000
                                        type: array
                                      imageRepository:
                                        description: The same as spec.etcd.stacked.imageRepository.
                                        maxLength: 16384
                                        type: string
                                      imageTag:
                                        description: The tag of etcd's image, such as 3.5.24-0. It sets the etcd version.
                                        maxLength: 16384
                                        type: string
                                      peerCertSANs:
                                        description: Additional DNS names and IP addresses for a member's peer certificate.
                                        items:
                                          maxLength: 16384
                                          type: string
                                        maxItems: 1000
                                        type: array
                                      serverCertSANs:
                                        description: Additional DNS names and IP addresses for a member's server certificate.
                                        items:
                                          maxLength: 16384
                                          type: string
                                        maxItems: 1000
                                        type: array
                                    type: object
                                type: object
                              featureGates:
                                additionalProperties:
                                  type: boolean
                                description: >-
                                  The feature gates of kubeadm itself. Set a component's feature gates in its
                                  extraArgs.
                                maxProperties: 1000
                                type: object
                              imageRepository:
                                description: >-
                                  The registry that control-plane images are pulled from. The default is
                                  registry.k8s.io.
                                maxLength: 16384
                                type: string
                              kind:
                                enum:
                                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                x-kubernetes-preserve-unknown-fields: true
                              kubernetesVersion:
                                enum:
                                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                x-kubernetes-preserve-unknown-fields: true
                              networking:
                                enum:
                                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                x-kubernetes-preserve-unknown-fields: true
                              scheduler:
                                description: Settings for kube-scheduler.
                                properties:
                                  extraArgs:
                                    additionalProperties:
                                      enum:
                                      - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                      x-kubernetes-preserve-unknown-fields: true
                                    description: >-
                                      Additional flags for the component. A flag listed here overrides kubeadm's
                                      value.
                                    items:
                                      description: A command-line flag.
                                      properties:
                                        name:
                                          description: The name of the flag.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: The value of the flag.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraEnvs:
                                    description: Additional environment variables for the component.
                                    items:
                                      description: An environment variable.
                                      properties:
                                        name:
                                          description: The name of the variable.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: The value of the variable.
                                          maxLength: 1048576
                                          type: string
                                        valueFrom:
                                          description: The source of the value, as in a container's env.
                                          maxProperties: 1000
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  extraVolumes:
                                    description: Additional host files and directories to mount in the component's pod.
                                    items:
                                      description: A host file or directory to mount in a pod.
                                      properties:
                                        hostPath:
                                          description: The path on the host.
                                          maxLength: 16384
                                          type: string
                                        mountPath:
                                          description: The path in the container.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The name of the volume in the pod.
                                          maxLength: 16384
                                          type: string
                                        pathType:
                                          description: The type of the hostPath volume, such as File or DirectoryOrCreate.
                                          maxLength: 16384
                                          type: string
                                        readOnly:
                                          description: Whether the volume is mounted read-only. The default is false.
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                type: object
                            type: object
                          diskSetup:
                            description: Partition tables and file systems to create on the host.
                            properties:
                              filesystems:
                                description: The file systems to create.
                                items:
                                  description: A file system.
                                  properties:
                                    device:
                                      description: The device path of the disk.
                                      maxLength: 16384
                                      type: string
                                    extraOpts:
                                      description: Additional arguments for mkfs.
                                      items:
                                        maxLength: 16384
                                        type: string
                                      maxItems: 1000
                                      type: array
                                    filesystem:
                                      description: The type of the file system, such as ext4.
                                      maxLength: 16384
                                      type: string
                                    label:
                                      description: The label of the file system.
                                      maxLength: 16384
                                      type: string
                                    overwrite:
                                      description: Whether to overwrite an existing file system.
                                      type: boolean
                                    partition:
                                      description: "The partition to format: a partition number, auto, any or none."
                                      maxLength: 16384
                                      type: string
                                    replaceFS:
                                      description: >-
                                        The type of file system that may be overwritten. A file system of any other
                                        type is kept.
                                      maxLength: 16384
                                      type: string
                                  required:
                                  - device
                                  - filesystem
                                  type: object
                                maxItems: 1000
                                type: array
                              partitions:
                                description: The partition tables to create.
                                items:
                                  description: A disk's partition table.
                                  properties:
                                    device:
                                      description: The device path of the disk.
                                      maxLength: 16384
                                      type: string
                                    diskLayout:
                                      description: The partitions to create, instead of layout.
                                      items:
                                        description: One partition of a disk.
                                        properties:
                                          partitionType:
                                            description: "The type of the partition: Linux, LinuxSwap, LinuxRAID, LVM, Fat32, NTFS, LinuxExtended or a GUID. The default is Linux."
                                            maxLength: 16384
                                            type: string
                                          percentage:
                                            description: The partition's share of the disk.
                                            format: int32
                                            maximum: 100.0
                                            minimum: 1.0
                                            type: integer
                                        required:
                                        - percentage
                                        type: object
                                      maxItems: 1000
                                      type: array
                                    layout:
                                      description: >-
                                        Whether to create one partition that spans the disk. If false, no partition is
                                        created.
                                      type: boolean
                                    overwrite:
                                      description: Whether to overwrite an existing partition table or file system.
                                      type: boolean
                                    tableType:
                                      description: "The type of the partition table: mbr or gpt. The default is mbr."
                                      enum:
                                      - mbr
                                      - gpt
                                      type: string
                                  required:
                                  - device
                                  type: object
                                maxItems: 1000
                                type: array
                            type: object
                          files:
                            description: Files to write on the host, such as static pods and kubeadm's patches.
                            items:
                              description: A file to write on the host.
                              properties:
                                append:
                                  description: Whether to append to the file if it exists. The default is false.
                                  type: boolean
                                content:
                                  description: The content of the file. Jinja is expanded.
                                  maxLength: 1048576
                                  type: string
                                contentFormat:
                                  description: >-
                                    Template makes the content of a control plane's file a Go template, which may
                                    have {{ .controlPlane.version }} and quoted text. The default is Raw.
                                  enum:
                                  - Raw
                                  - Template
                                  type: string
                                contentFrom:
                                  description: >-
                                    A Secret key that holds the content of the file, instead of content. The value
                                    is written byte for byte.
                                  properties:
                                    secret:
                                      description: The Secret, in the same namespace, and the key that holds the value.
                                      properties:
                                        key:
                                          description: The key in the Secret's data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                encoding:
                                  description: The encoding of the content. Jinja is never expanded in encoded content.
                                  enum:
                                  - base64
                                  - gzip
                                  - gzip+base64
                                  type: string
                                owner:
                                  description: >-
                                    The owner of the file, such as root:root. The owner may be a user from the
                                    users field.
                                  maxLength: 16384
                                  type: string
                                path:
                                  description: The absolute path of the file.
                                  maxLength: 16384
                                  type: string
                                permissions:
                                  description: The mode of the file in octal, such as "0640". The default is "0644".
                                  maxLength: 16384
                                  type: string
                              required:
                              - path
                              type: object
                            maxItems: 1000
                            type: array
                          format:
                            description: The format of the bootstrap data. Only cloud-config is supported.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: format must be cloud-config; Ignition is not supported
                              rule: self == 'cloud-config'
                          ignition:
                            description: "Rejected if set: Ignition is not supported."
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: Ignition is not supported; hosts need cloud-init
                              rule: "false"
                          initConfiguration:
                            description: Host-level kubeadm settings. They apply to every host, not only the first.
                            properties:
                              apiVersion:
                                enum:
                                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                x-kubernetes-preserve-unknown-fields: true
                              bootstrapTokens:
                                description: >-
                                  Bootstrap tokens to create in a new cluster. Cluster API creates those that
                                  workers join with.
                                items:
                                  description: A bootstrap token.
                                  properties:
                                    description:
                                      description: What the token is for.
                                      maxLength: 16384
                                      type: string
                                    expires:
                                      description: When the token expires, instead of ttlSeconds.
                                      format: date-time
                                      pattern: >-
                                        ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                      type: string
                                    groups:
                                      description: Additional groups that the token authenticates as.
                                      items:
                                        maxLength: 16384
                                        type: string
                                      maxItems: 1000
                                      type: array
                                    token:
                                      description: "The token: six and sixteen lower-case letters or digits, joined by a full stop."
                                      maxLength: 16384
                                      type: string
                                    ttl:
                                      enum:
                                      - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                      x-kubernetes-preserve-unknown-fields: true
                                    ttlSeconds:
                                      description: The token's lifetime in seconds. The default is a day, and 0 means for ever.
                                      format: int32
                                      maximum: 2147483647
                                      minimum: 0.0
                                      type: integer
                                    usages:
                                      description: >-
                                        The ways in which the token may be used. The default is signing and
                                        authentication.
                                      items:
                                        maxLength: 16384
                                        type: string
                                      maxItems: 1000
                                      type: array
                                  required:
                                  - token
                                  type: object
                                maxItems: 1000
                                type: array
                              kind:
                                enum:
                                - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                x-kubernetes-preserve-unknown-fields: true
                              localAPIEndpoint:
                                description: The address and port of the API server on the host.
                                properties:
                                  advertiseAddress:
                                    description: >-
                                      The IP address that the API server advertises. The default is the address of
                                      the host's default route.
                                    maxLength: 16384
                                    type: string
                                  bindPort:
                                    description: >-
                                      The port that the API server listens on. The default is the Cluster's
                                      clusterNetwork.apiServerPort or, if that is not set, 6443.
                                    format: int32
                                    maximum: 65535.0
                                    minimum: 1.0
                                    type: integer
                                type: object
                              nodeRegistration:
                                description: Settings for registering the host as a Node.
                                properties:
                                  criSocket:
                                    description: The socket of the container runtime. By default kubeadm detects it.
                                    maxLength: 16384
                                    type: string
                                  ignorePreflightErrors:
                                    description: The names of kubeadm preflight checks whose failures are ignored.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 1000
                                    type: array
                                  imagePullPolicy:
                                    description: "The pull policy for control-plane images: Always, IfNotPresent or Never."
                                    enum:
                                    - Always
                                    - IfNotPresent
                                    - Never
                                    type: string
                                  imagePullSerial:
                                    description: Whether images are pulled one at a time. The default is true.
                                    type: boolean
                                  kubeletExtraArgs:
                                    additionalProperties:
                                      enum:
                                      - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                                      x-kubernetes-preserve-unknown-fields: true
                                    description: Additional flags for the kubelet.
                                    items:
                                      description: A command-line flag.
                                      properties:
                                        name:
                                          description: The name of the flag.
                                          maxLength: 16384
                                          type: string
                                        value:
                                          description: The value of the flag.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - name
                                      type: object
                                    maxItems: 1000
                                    type: array
                                  name:
                                    description: The name of the Node. The default is the host name.
                                    maxLength: 16384
                                    type: string
                                  taints:
                                    description: >-
                                      The taints of the Node. The default is the standard control-plane taint, and an
                                      empty list means no taints.
                                    items:
                                      description: A Node's taint.
                                      properties:
                                        effect:
                                          description: "The effect of the taint: NoSchedule, PreferNoSchedule or NoExecute."
                                          enum:
                                          - NoSchedule
                                          - PreferNoSchedule
                                          - NoExecute
                                          type: string
                                        key:
                                          description: The key of the taint.
                                          maxLength: 16384
                                          type: string
                                        timeAdded:
                                          description: When the taint was added.
                                          format: date-time
                                          pattern: >-
                                            ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                          type: string
                                        value:
                                          description: The value of the taint.
                                          maxLength: 1048576
                                          type: string
                                      required:
                                      - effect
                                      - key
                                      type: object
                                    maxItems: 1000
                                    type: array
                                type: object
                              patches:
                                description: >-
                                  Patches that kubeadm applies to the static pods and to the kubelet's
                                  configuration.
                                properties:
                                  directory:
                                    description: >-
                                      The directory on the host that holds the patches. Use the files field to write
                                      them there.
                                    maxLength: 16384
                                    type: string
                                type: object
                              skipPhases:
                                description: >-
                                  The kubeadm phases to skip. Quorate never runs show-join-command, upload-certs
                                  and wait-control-plane.
                                items:
                                  enum:
                                  - preflight
                                  - addon
                                  - addon/coredns
                                  - addon/kube-proxy
                                  - show-join-command
                                  - upload-certs
                                  - wait-control-plane
                                  type: string
                                maxItems: 1000
                                type: array
                              timeouts:
                                description: kubeadm's timeouts.
                                properties:
                                  controlPlaneComponentHealthCheckSeconds:
                                    description: >-
                                      The number of seconds that a component may take to start before the kubelet
                                      restarts it. The default is 240.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  discoverySeconds:
                                    description: A timeout of kubeadm join, which no host runs.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  etcdAPICallSeconds:
                                    description: The number of seconds that kubeadm retries a request to etcd.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  kubeletHealthCheckSeconds:
                                    description: The number of seconds that kubeadm waits for a healthy kubelet.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  kubernetesAPICallSeconds:
                                    description: The number of seconds that kubeadm retries a request to the Kubernetes API.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  tlsBootstrapSeconds:
                                    description: A timeout of kubeadm join, which no host runs.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                type: object
                            type: object
                          joinConfiguration:
                            description: >-
                              Unused, because no host runs kubeadm join. The condition SpecSupported names
                              the settings that differ from initConfiguration.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          kubeletConfiguration:
                            description: >-
                              Fields of a KubeletConfiguration. They apply to the control-plane hosts, and to
                              workers that join after the change.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          mounts:
                            description: Mount points to set up, each as the list of fields of an fstab line.
                            items:
                              items:
                                maxLength: 16384
                                type: string
                              maxItems: 1000
                              type: array
                            maxItems: 1000
                            type: array
                          ntp:
                            description: NTP settings for the host.
                            properties:
                              enabled:
                                description: Whether to set up an NTP client. The default is true.
                                type: boolean
                              servers:
                                description: The NTP servers to use.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 1000
                                type: array
                            type: object
                          postKubeadmCommands:
                            description: Shell commands that run, as one script, once the host has become a Node.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          preKubeadmCommands:
                            description: Shell commands that run, as one script, before etcd and kubeadm start.
                            items:
                              maxLength: 1048576
                              type: string
                            maxItems: 1000
                            type: array
                          useExperimentalRetryJoin:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                          users:
                            description: Users to create on the host.
                            items:
                              description: A user to create on the host.
                              properties:
                                gecos:
                                  description: The full name of the user, or a comment.
                                  maxLength: 16384
                                  type: string
                                groups:
                                  description: The supplementary groups of the user, as a comma-separated list.
                                  maxLength: 16384
                                  type: string
                                homeDir:
                                  description: The home directory of the user.
                                  maxLength: 16384
                                  type: string
                                inactive:
                                  description: >-
                                    Whether the account is created as expired, so that nobody can log in to it. The
                                    default is false.
                                  type: boolean
                                lockPassword:
                                  description: Whether password logins are disabled. The default is true.
                                  type: boolean
                                name:
                                  description: The login name of the user.
                                  maxLength: 16384
                                  type: string
                                passwd:
                                  description: The hash of the user's password.
                                  maxLength: 16384
                                  type: string
                                passwdFrom:
                                  description: A Secret key that holds the hash of the user's password, instead of passwd.
                                  properties:
                                    secret:
                                      description: The Secret, in the same namespace, and the key that holds the value.
                                      properties:
                                        key:
                                          description: The key in the Secret's data.
                                          maxLength: 16384
                                          type: string
                                        name:
                                          description: The Secret's name.
                                          maxLength: 16384
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                primaryGroup:
                                  description: The primary group of the user.
                                  maxLength: 16384
                                  type: string
                                shell:
                                  description: The login shell of the user.
                                  maxLength: 16384
                                  type: string
                                sshAuthorizedKeys:
                                  description: The SSH public keys that may log in as the user.
                                  items:
                                    maxLength: 1048576
                                    type: string
                                  maxItems: 1000
                                  type: array
                                sudo:
                                  description: A sudoers rule for the user, such as ALL=(ALL) NOPASSWD:ALL.
                                  maxLength: 16384
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 1000
                            type: array
                          verbosity:
                            description: The level of kubeadm's log.
                            format: int32
                            maximum: 2147483647
                            type: integer
                        type: object
                      machineNaming:
                        description: How new Machines are named.
                        properties:
                          template:
                            description: >-
                              A Go template for the name of a Machine and of its infrastructure machine. It
                              must have {{ .random }}, and may have {{ .cluster.name }} and {{
                              .kubeadmControlPlane.name }}. The default is the control plane's name, a hyphen and five random
                              characters.
                            maxLength: 256
                            type: string
                        type: object
                      machineNamingStrategy:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      machineTemplate:
                        description: The template for the control-plane Machines.
                        properties:
                          infrastructureRef:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                          metadata:
                            description: >-
                              Labels and annotations for each Machine and its infrastructure machine. Changes
                              are applied in place.
                            properties:
                              annotations:
                                additionalProperties:
                                  maxLength: 1048576
                                  type: string
                                description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                                maxProperties: 1000
                                type: object
                              labels:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                                maxProperties: 1000
                                type: object
                            type: object
                          nodeDeletionTimeout:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                          nodeDrainTimeout:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                          nodeVolumeDetachTimeout:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                          readinessGates:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            description: >-
                              Fields for each Machine's spec. A change to infrastructureRef replaces the
                              Machines, and all other changes are applied in place.
                            properties:
                              deletion:
                                description: Timeouts for the steps that Cluster API takes to delete a Machine.
                                properties:
                                  nodeDeletionTimeoutSeconds:
                                    description: >-
                                      The number of seconds to keep trying to delete the Node. The default is 10, and
                                      0 means no limit.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeDrainTimeoutSeconds:
                                    description: The number of seconds to spend draining the Node. 0 means no limit.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                  nodeVolumeDetachTimeoutSeconds:
                                    description: >-
                                      The number of seconds to wait for the Node's volumes to be detached. 0 means no
                                      limit.
                                    format: int32
                                    maximum: 2147483647
                                    minimum: 0.0
                                    type: integer
                                type: object
                              readinessGates:
                                description: Additional conditions that count towards a Machine's Ready condition.
                                items:
                                  description: A condition that counts towards a Machine's Ready condition.
                                  properties:
                                    conditionType:
                                      description: The condition's type.
                                      maxLength: 16384
                                      type: string
                                    polarity:
                                      description: "The polarity of the condition: Positive if it is normally true, and Negative if it is normally false. The default is Positive."
                                      enum:
                                      - Positive
                                      - Negative
                                      type: string
                                  required:
                                  - conditionType
                                  type: object
                                maxItems: 28
                                type: array
                                x-kubernetes-list-map-keys:
                                - conditionType
                                x-kubernetes-list-type: map
                              taints:
                                description: >-
                                  Taints for the Nodes. This field requires Cluster API's feature gate
                                  MachineTaintPropagation.
                                items:
                                  description: A taint that Cluster API puts on a Machine's Node.
                                  properties:
                                    effect:
                                      description: "The effect of the taint: NoSchedule, PreferNoSchedule or NoExecute."
                                      enum:
                                      - NoSchedule
                                      - PreferNoSchedule
                                      - NoExecute
                                      type: string
                                    key:
                                      description: The key of the taint.
                                      maxLength: 16384
                                      type: string
                                    propagation:
                                      description: "When the taint is applied: Always keeps it on the Node, and OnInitialization sets it once."
                                      enum:
                                      - Always
                                      - OnInitialization
                                      type: string
                                    value:
                                      description: The value of the taint.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - effect
                                  - key
                                  - propagation
                                  type: object
                                maxItems: 64
                                type: array
                                x-kubernetes-list-map-keys:
                                - key
                                - effect
                                x-kubernetes-list-type: map
                            type: object
                          taints:
                            enum:
                            - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      remediation:
                        description: >-
                          The timeouts after which a failed Machine is replaced. No MachineHealthCheck is
                          required.
                        properties:
                          maxRetry:
                            description: >-
                              How often in a row the replacement of a failed Machine is itself replaced for
                              failing. After that, the next attempt waits for minHealthyPeriodSeconds. By
                              default there is no limit.
                            format: int32
                            maximum: 2147483647
                            type: integer
                          minHealthyPeriodSeconds:
                            description: >-
                              The number of seconds after a remediation from which the next one does not
                              count as a retry. The default is 3600.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          retryPeriodSeconds:
                            description: >-
                              The least number of seconds between a remediation and its retry. The default is
                              0.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          startupTimeoutSeconds:
                            description: >-
                              The number of seconds that a new Machine's host may take to appear before the
                              Machine is replaced. The default is 1200, and 0 disables the timeout.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                          unhealthyTimeoutSeconds:
                            description: >-
                              The number of seconds that a host may be unresponsive, or its stacked etcd
                              member unhealthy, before the Machine is replaced. The default is 300, and 0 disables
                              the timeout.
                            format: int32
                            maximum: 2147483647
                            minimum: 0.0
                            type: integer
                        type: object
                      remediationStrategy:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      rollout:
                        description: Settings for rolling out new Machines.
                        properties:
                          after:
                            description: >-
                              A time that triggers a rollout. Once it has passed, Machines that were created
                              before it are replaced.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                          before:
                            description: Triggers that replace a Machine ahead of a deadline.
                            properties:
                              certificatesExpiryDays:
                                description: >-
                                  The number of days before its certificates expire at which a Machine is
                                  replaced. The default is a third of the certificates' lifetime, and the value is capped
                                  at two thirds.
                                format: int32
                                maximum: 2147483647
                                minimum: 1.0
                                type: integer
                            type: object
                          maxSurge:
                            description: >-
                              The number of Machines that may exist above spec.replicas during a rollout.
                              These Machines boot in parallel. The default is 1.
                            format: int32
                            maximum: 9.0
                            minimum: 0.0
                            type: integer
                          strategy:
                            description: The strategy, as a KubeadmControlPlane has it.
                            properties:
                              inPlace:
                                description: Settings for InPlace.
                                properties:
                                  fetchCommands:
                                    description: >-
                                      Commands that a host runs when it lacks a version, before any host restarts.
                                      They leave programs in the folder $DESTINATION, for $KUBERNETES_VERSION and
                                      $ETCD_VERSION, and may import images. They must not change what runs. A program that
                                      they do not provide is downloaded.
                                    items:
                                      maxLength: 1048576
                                      type: string
                                    maxItems: 100
                                    type: array
                                  kubernetesReleaseURL:
                                    description: >-
                                      Where hosts download kubeadm, the kubelet and kubectl, as
                                      URL/VERSION/bin/linux/ARCH/PROGRAM with the checksum in PROGRAM.sha256. The default is
                                      https://dl.k8s.io/release.
                                    maxLength: 2048
                                    pattern: ^\s*(https?://[^\s"\\]+)?\s*$
                                    type: string
                                type: object
                              rollingUpdate:
                                description: Settings for RollingUpdate.
                                properties:
                                  maxSurge:
                                    description: The same as spec.rollout.maxSurge.
                                    maxLength: 16384
                                    maximum: 9.0
                                    minimum: 0.0
                                    x-kubernetes-int-or-string: true
                                type: object
                              type:
                                description: >-
                                  RollingUpdate, the default, replaces the Machines. InPlace changes versions,
                                  the components' and the kubelet's settings, files and certificates on the same
                                  Machines, and replaces them for anything else. It applies to dedicated etcd too,
                                  unless that has a strategy of its own.
                                enum:
                                - RollingUpdate
                                - InPlace
                                type: string
                            type: object
                        type: object
                      rolloutAfter:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      rolloutBefore:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                      rolloutStrategy:
                        enum:
                        - "none, since this is KubeadmControlPlane v1beta1: run quorate convert -f FILE"
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: etcdsnapshots.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdSnapshot
    plural: etcdsnapshots
    shortNames:
    - etcds
    singular: etcdsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.storedBytes
      name: Bytes
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.takenAt
      name: Taken
      type: date
    - jsonPath: .status.key
      name: Key
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A request for one snapshot of a Cluster's etcd. Deleting the object leaves the
          file in the store.
        properties:
          spec:
            description: The desired state of the EtcdSnapshot.
            properties:
              clusterName:
                description: >-
                  The name of the Cluster whose etcd is backed up, in this namespace. The field
                  is immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: spec.clusterName cannot be changed
                  rule: self == oldSelf
              store:
                description: >-
                  The store that the snapshot is written to. The default is the cluster's
                  spec.backup.store. A change has no effect once the snapshot has been taken.
                properties:
                  encryption:
                    description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                    minProperties: 1
                    properties:
                      recipients:
                        description: >-
                          The age public keys, each starting with age1, that snapshots are encrypted to.
                          Taking snapshots needs no private key.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 16
                        type: array
                      secretName:
                        description: >-
                          The name of a Secret in this namespace that holds private key files from
                          age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                          encrypted to its keys as well as to the recipients.
                        maxLength: 253
                        type: string
                    type: object
                  folder:
                    description: A folder on a volume that is mounted in the manager's pod.
                    properties:
                      path:
                        description: >-
                          The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                          --snapshot-root. The default is ROOT/NAMESPACE itself.
                        maxLength: 512
                        type: string
                    type: object
                  legacyUnencrypted:
                    description: >-
                      Set by Quorate on a store that an earlier release accepted with neither
                      encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                      field once the store sets one of the two.
                    type: boolean
                  s3:
                    description: A bucket in Amazon S3 or in an S3-compatible server.
                    properties:
                      bucket:
                        description: The name of the bucket, which must already exist.
                        maxLength: 255
                        minLength: 1
                        type: string
                      checksums:
                        description: >-
                          Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                          checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                          and to any other server only after it has rejected an upload without one.
                        type: boolean
                      endpoint:
                        description: >-
                          The URL of the server, such as https://s3.example:9000. The default is Amazon
                          S3.
                        maxLength: 512
                        type: string
                      kmsKeyID:
                        description: >-
                          The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                          serverSideEncryption defaults to aws:kms.
                        maxLength: 2048
                        type: string
                      prefix:
                        description: >-
                          The prefix of every object key, such as etcd/production. The default is no
                          prefix.
                        maxLength: 512
                        type: string
                      region:
                        description: The region of the bucket. The default is us-east-1.
                        maxLength: 64
                        type: string
                      secretName:
                        description: >-
                          The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                          AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                          the CAs to trust instead of the system's CAs.
                        maxLength: 253
                        minLength: 1
                        type: string
                      serverSideEncryption:
                        description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                        enum:
                        - AES256
                        - aws:kms
                        - aws:kms:dsse
                        type: string
                      virtualHostedStyle:
                        description: >-
                          Whether the bucket is named in the host name instead of the path, which some
                          servers require. The default is false.
                        type: boolean
                    required:
                    - bucket
                    - secretName
                    type: object
                  unencrypted:
                    description: >-
                      Whether to store snapshots without encryption. Anyone who can read the store
                      can then read the cluster's Secrets. The default is false.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: a store has exactly one of s3 and folder
                  rule: has(self.s3) != has(self.folder)
                - message: "a store cannot have both encryption and unencrypted: true"
                  rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                  optionalOldSelf: true
                  rule: >-
                    has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                    (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                    oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                    !has(oldSelf.value().unencrypted))
            required:
            - clusterName
            type: object
          status:
            description: The observed state of the EtcdSnapshot.
            properties:
              bytes:
                description: The size of the snapshot in bytes, before compression and encryption.
                format: int64
                type: integer
              conditions:
                description: >-
                  The conditions of the snapshot. Ready is true once the file has been read back
                  from the store and its checksum verified.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              etcdVersion:
                description: The etcd version of the member that the snapshot was read from.
                type: string
              key:
                description: The name of the file in the store, relative to the store's prefix or path.
                type: string
              machine:
                description: The name of the Machine that the snapshot was read from.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              progressPercent:
                description: >-
                  The percentage of the snapshot that has been read from the member, while the
                  snapshot is being taken.
                format: int32
                type: integer
              revision:
                description: The etcd revision of the snapshot. The snapshot may also hold later revisions.
                format: int64
                type: integer
              sha256:
                description: The SHA-256 of the file in the store.
                type: string
              storedBytes:
                description: The size of the file in the store, in bytes.
                format: int64
                type: integer
              takenAt:
                description: >-
                  The time of the snapshot. The snapshot holds every write that was acknowledged
                  by this time.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: EtcdSnapshot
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
  name: etcdrestores.etcdcluster.cluster.x-k8s.io
spec:
  group: etcdcluster.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdRestore
    plural: etcdrestores
    shortNames:
    - etcdr
    singular: etcdrestore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.source
      name: Source
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A request to replace the data of a Cluster's etcd, once. Deleting the object
          before the switch to the restored data cancels the restore.
        properties:
          spec:
            description: The desired state of the EtcdRestore.
            properties:
              clusterName:
                description: >-
                  The name of the Cluster to restore, in this namespace. The Cluster need not
                  exist yet. The field is immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: spec.clusterName cannot be changed
                  rule: self == oldSelf
              oldHostsAreOff:
                description: >-
                  Your confirmation that too few of the old hosts will ever run again to form a
                  quorum. Set it only when the status asks for it.
                type: boolean
              repeat:
                description: >-
                  A token that confirms that a restore with this name and source is to run again.
                  The status gives the token, which is valid for one run.
                maxLength: 64
                type: string
              skipSnapshot:
                description: >-
                  Whether to skip the snapshot of the data that the restore overwrites. An old
                  Machine, or the volumes of the old pods, then keep that data until you delete them.
                  The default is false.
                type: boolean
              source:
                description: The source of the data. The field is immutable.
                properties:
                  snapshot:
                    description: "A snapshot to restore: one that Quorate took, or a file from etcdctl snapshot save."
                    properties:
                      at:
                        description: "The moment to restore: a time such as 2027-01-02T15:04:05Z, a revision, or latest, which is the default with latestOf. With key, the moment is one of the etcd that the snapshot is from."
                        maxLength: 64
                        x-kubernetes-int-or-string: true
                      key:
                        description: The name of a file in the store, relative to the store's prefix or path.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      latestOf:
                        description: >-
                          The name of a Cluster. The restore uses that Cluster's newest complete snapshot
                          in the store from before this EtcdRestore was created, and all changes that a
                          continuous backup has stored since.
                        maxLength: 63
                        minLength: 1
                        type: string
                      name:
                        description: The name of an EtcdSnapshot in this namespace, which may belong to any Cluster.
                        maxLength: 253
                        minLength: 1
                        type: string
                      store:
                        description: >-
                          The store that holds the snapshot. The default is the EtcdSnapshot's store or,
                          failing that, the cluster's spec.backup.store.
                        properties:
                          encryption:
                            description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                            minProperties: 1
                            properties:
                              recipients:
                                description: >-
                                  The age public keys, each starting with age1, that snapshots are encrypted to.
                                  Taking snapshots needs no private key.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 16
                                type: array
                              secretName:
                                description: >-
                                  The name of a Secret in this namespace that holds private key files from
                                  age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                                  encrypted to its keys as well as to the recipients.
                                maxLength: 253
                                type: string
                            type: object
                          folder:
                            description: A folder on a volume that is mounted in the manager's pod.
                            properties:
                              path:
                                description: >-
                                  The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                                  --snapshot-root. The default is ROOT/NAMESPACE itself.
                                maxLength: 512
                                type: string
                            type: object
                          legacyUnencrypted:
                            description: >-
                              Set by Quorate on a store that an earlier release accepted with neither
                              encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                              field once the store sets one of the two.
                            type: boolean
                          s3:
                            description: A bucket in Amazon S3 or in an S3-compatible server.
                            properties:
                              bucket:
                                description: The name of the bucket, which must already exist.
                                maxLength: 255
                                minLength: 1
                                type: string
                              checksums:
                                description: >-
                                  Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                                  checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                                  and to any other server only after it has rejected an upload without one.
                                type: boolean
                              endpoint:
                                description: >-
                                  The URL of the server, such as https://s3.example:9000. The default is Amazon
                                  S3.
                                maxLength: 512
                                type: string
                              kmsKeyID:
                                description: >-
                                  The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                                  serverSideEncryption defaults to aws:kms.
                                maxLength: 2048
                                type: string
                              prefix:
                                description: >-
                                  The prefix of every object key, such as etcd/production. The default is no
                                  prefix.
                                maxLength: 512
                                type: string
                              region:
                                description: The region of the bucket. The default is us-east-1.
                                maxLength: 64
                                type: string
                              secretName:
                                description: >-
                                  The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                                  AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                                  the CAs to trust instead of the system's CAs.
                                maxLength: 253
                                minLength: 1
                                type: string
                              serverSideEncryption:
                                description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                                enum:
                                - AES256
                                - aws:kms
                                - aws:kms:dsse
                                type: string
                              virtualHostedStyle:
                                description: >-
                                  Whether the bucket is named in the host name instead of the path, which some
                                  servers require. The default is false.
                                type: boolean
                            required:
                            - bucket
                            - secretName
                            type: object
                          unencrypted:
                            description: >-
                              Whether to store snapshots without encryption. Anyone who can read the store
                              can then read the cluster's Secrets. The default is false.
                            type: boolean
                        type: object
                        x-kubernetes-validations:
                        - message: a store has exactly one of s3 and folder
                          rule: has(self.s3) != has(self.folder)
                        - message: "a store cannot have both encryption and unencrypted: true"
                          rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    type: object
                    x-kubernetes-validations:
                    - message: a snapshot has exactly one of name, key and latestOf
                      rule: "[has(self.name), has(self.key), has(self.latestOf)].filter(given, given).size() == 1"
                    - message: at goes with latestOf or key, and not with name
                      rule: "!(has(self.name) && has(self.at))"
                  survivor:
                    description: >-
                      A surviving member of a cluster that has lost its quorum. The member may lack
                      the most recent writes.
                    properties:
                      machine:
                        description: >-
                          The name of the survivor's Machine. The default is the member with the highest
                          revision.
                        maxLength: 253
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - message: a source has exactly one of snapshot and survivor
                  rule: has(self.snapshot) != has(self.survivor)
                - message: spec.source cannot be changed; delete the EtcdRestore and make another
                  rule: self == oldSelf
            required:
            - clusterName
            - source
            type: object
          status:
            description: The observed state of the EtcdRestore.
            properties:
              conditions:
                description: >-
                  The conditions of the restore. Ready is true once the restored etcd has all its
                  members.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              oldDataMachine:
                description: >-
                  The name of the old Machine that holds the overwritten data, if no snapshot
                  holds it. The Machine stays until you delete it.
                type: string
              oldDataSnapshot:
                description: >-
                  The name of the EtcdSnapshot that holds the overwritten data. Retention never
                  deletes this snapshot.
                type: string
              revision:
                description: >-
                  The etcd revision of the source. It is absent for a file that Quorate did not
                  store.
                format: int64
                type: integer
              source:
                description: The key of the snapshot, or the name of the survivor's Machine.
                type: string
              time:
                description: The time of that revision, if changes from a continuous backup are restored.
                format: date-time
                type: string
            type: object
        required:
        - spec
        title: EtcdRestore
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
  name: quoratehostedcontrolplanes.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateHostedControlPlane
    plural: quoratehostedcontrolplanes
    shortNames:
    - qhcp
    singular: quoratehostedcontrolplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.cluster\.x-k8s\.io/cluster-name
      name: Cluster
      type: string
    - jsonPath: .status.conditions[?(@.type=='Available')].status
      name: Available
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .spec.controlPlaneEndpoint.host
      name: Host
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.backup.lastSnapshotTime
      name: Snapshot
      priority: 1
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A Kubernetes control plane that runs as pods in the management cluster.
        properties:
          spec:
            description: The desired state of the QuorateHostedControlPlane.
            properties:
              addons:
                description: Settings for CoreDNS and kube-proxy.
                properties:
                  coreDNS:
                    description: >-
                      Settings for CoreDNS. After the first installation, Quorate updates only its
                      image and its role.
                    properties:
                      enabled:
                        description: Whether Quorate installs and updates CoreDNS. The default is true.
                        type: boolean
                      imageRepository:
                        description: >-
                          The repository that holds the image named coredns. The default is the
                          repository of the other images.
                        maxLength: 16384
                        type: string
                      imageTag:
                        description: >-
                          The tag of the CoreDNS image. The default is the tag that kubeadm uses for the
                          control plane's version.
                        maxLength: 16384
                        type: string
                    type: object
                  kubeProxy:
                    description: Settings for kube-proxy. Its image follows the control plane's version.
                    properties:
                      configuration:
                        description: Fields of a KubeProxyConfiguration, such as mode.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      enabled:
                        description: Whether Quorate installs and updates kube-proxy. The default is true.
                        type: boolean
                    type: object
                type: object
              apiServer:
                description: Settings for kube-apiserver.
                properties:
                  extraArgs:
                    description: >-
                      Additional flags for the component. A flag listed here overrides Quorate's
                      value.
                    items:
                      description: A command-line flag.
                      properties:
                        name:
                          description: The name of the flag.
                          maxLength: 16384
                          type: string
                        value:
                          description: The value of the flag.
                          maxLength: 1048576
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                  extraEnvs:
                    description: Additional environment variables, in the format of a container's env.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumeMounts:
                    description: Additional volume mounts, in the format of a container's volumeMounts.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumes:
                    description: Additional volumes, in the format of a pod's volumes.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  image:
                    description: >-
                      The container image, instead of the default image. An image with no tag or
                      digest gets the version as its tag.
                    maxLength: 16384
                    type: string
                  placement:
                    description: >-
                      Scheduling constraints for this component. Each field that is set overrides the
                      same field of spec.placement.
                    properties:
                      affinity:
                        description: >-
                          The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                          prefer different Nodes and zones.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: The nodeSelector of the pods.
                        maxProperties: 1000
                        type: object
                      priorityClassName:
                        description: The priorityClassName of the pods.
                        maxLength: 16384
                        type: string
                      tolerations:
                        description: The tolerations of the pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      topologySpreadConstraints:
                        description: >-
                          The topologySpreadConstraints of the pods. A constraint without a labelSelector
                          selects the component's own pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                    type: object
                  replicas:
                    description: "Rejected if set: the number of API servers is spec.replicas."
                    format: int32
                    maximum: 9.0
                    minimum: 1.0
                    type: integer
                    x-kubernetes-validations:
                    - message: set spec.replicas instead
                      rule: "false"
                  resources:
                    description: The resource requests and limits of the component's container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: Resource limits by name, such as cpu and memory.
                        maxProperties: 1000
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: >-
                          Resource requests by name, such as cpu and memory. If neither requests nor
                          limits are set, small default requests apply.
                        maxProperties: 1000
                        type: object
                    type: object
                type: object
              backup:
                description: Backup settings, for etcd that runs as pods.
                properties:
                  continuous:
                    description: >-
                      If set, even to {}, every change is also stored between snapshots, so that any
                      moment can be restored.
                    properties:
                      maxLagSeconds:
                        description: >-
                          How many seconds of acknowledged writes may be missing from the store. A larger
                          value means fewer requests to the store. The default is 10.
                        format: int32
                        maximum: 600.0
                        minimum: 2.0
                        type: integer
                      retentionHours:
                        description: For how many hours back every moment can be restored. The default is 24.
                        format: int32
                        maximum: 8784.0
                        minimum: 1.0
                        type: integer
                    type: object
                  retention:
                    description: How many of the snapshots that Quorate takes automatically are kept.
                    properties:
                      count:
                        description: The number of snapshots to keep. The default is 10.
                        format: int32
                        maximum: 1000.0
                        minimum: 1.0
                        type: integer
                      maxAgeDays:
                        description: >-
                          The maximum age of a snapshot in days, measured from the newest snapshot. Older
                          snapshots are deleted, whatever the count. By default there is no age limit.
                        format: int32
                        maximum: 36500.0
                        minimum: 1.0
                        type: integer
                    type: object
                  schedule:
                    description: >-
                      The schedule for snapshots, as a cron expression in UTC, such as "0 */6 * * *"
                      or "@daily". By default no snapshots are scheduled.
                    maxLength: 128
                    type: string
                  store:
                    description: >-
                      The store that snapshots are written to. Once a store is set, Quorate also
                      takes a snapshot before each upgrade.
                    properties:
                      encryption:
                        description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                        minProperties: 1
                        properties:
                          recipients:
                            description: >-
                              The age public keys, each starting with age1, that snapshots are encrypted to.
                              Taking snapshots needs no private key.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 16
                            type: array
                          secretName:
                            description: >-
                              The name of a Secret in this namespace that holds private key files from
                              age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                              encrypted to its keys as well as to the recipients.
                            maxLength: 253
                            type: string
                        type: object
                      folder:
                        description: A folder on a volume that is mounted in the manager's pod.
                        properties:
                          path:
                            description: >-
                              The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                              --snapshot-root. The default is ROOT/NAMESPACE itself.
                            maxLength: 512
                            type: string
                        type: object
                      legacyUnencrypted:
                        description: >-
                          Set by Quorate on a store that an earlier release accepted with neither
                          encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                          field once the store sets one of the two.
                        type: boolean
                      s3:
                        description: A bucket in Amazon S3 or in an S3-compatible server.
                        properties:
                          bucket:
                            description: The name of the bucket, which must already exist.
                            maxLength: 255
                            minLength: 1
                            type: string
                          checksums:
                            description: >-
                              Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                              checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                              and to any other server only after it has rejected an upload without one.
                            type: boolean
                          endpoint:
                            description: >-
                              The URL of the server, such as https://s3.example:9000. The default is Amazon
                              S3.
                            maxLength: 512
                            type: string
                          kmsKeyID:
                            description: >-
                              The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                              serverSideEncryption defaults to aws:kms.
                            maxLength: 2048
                            type: string
                          prefix:
                            description: >-
                              The prefix of every object key, such as etcd/production. The default is no
                              prefix.
                            maxLength: 512
                            type: string
                          region:
                            description: The region of the bucket. The default is us-east-1.
                            maxLength: 64
                            type: string
                          secretName:
                            description: >-
                              The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                              AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                              the CAs to trust instead of the system's CAs.
                            maxLength: 253
                            minLength: 1
                            type: string
                          serverSideEncryption:
                            description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                            enum:
                            - AES256
                            - aws:kms
                            - aws:kms:dsse
                            type: string
                          virtualHostedStyle:
                            description: >-
                              Whether the bucket is named in the host name instead of the path, which some
                              servers require. The default is false.
                            type: boolean
                        required:
                        - bucket
                        - secretName
                        type: object
                      unencrypted:
                        description: >-
                          Whether to store snapshots without encryption. Anyone who can read the store
                          can then read the cluster's Secrets. The default is false.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: a store has exactly one of s3 and folder
                      rule: has(self.s3) != has(self.folder)
                    - message: "a store cannot have both encryption and unencrypted: true"
                      rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                    - message: "a snapshot holds every Secret of the cluster, so a store must have encryption or say unencrypted: true"
                      optionalOldSelf: true
                      rule: >-
                        has(self.encryption) || (has(self.unencrypted) && self.unencrypted) ||
                        (has(self.legacyUnencrypted) && self.legacyUnencrypted) || (!has(self.unencrypted) &&
                        oldSelf.hasValue() && !has(oldSelf.value().encryption) &&
                        !has(oldSelf.value().unencrypted))
                required:
                - store
                type: object
              certificates:
                description: Settings for the lifetime of certificates, and for rotating the Kubernetes CAs.
                properties:
                  holdRotation:
                    description: >-
                      Whether a rotation waits before its last phase, while old and new credentials
                      both work.
                    type: boolean
                  rotateCAAfter:
                    description: >-
                      A time that triggers a rotation. Once it has passed, the cluster's CA, the
                      front proxy's CA and the service-account key are replaced if the first was created
                      before it. The control plane is rolled out four times for that, and each
                      MachineDeployment twice.
                    format: date-time
                    pattern: >-
                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  validitySeconds:
                    description: >-
                      The lifetime in seconds of all certificates except the CAs. Each certificate is
                      renewed when a third of its lifetime is left. The default is one year.
                    format: int32
                    maximum: 2147483647
                    minimum: 60.0
                    type: integer
                type: object
              controlPlaneEndpoint:
                description: >-
                  The endpoint at which clients reach the Kubernetes API. Set it to use your own
                  DNS name. By default Quorate fills it in from the Service.
                properties:
                  host:
                    description: >-
                      A DNS name or IP address that leads to the Service. Any proxy on the way must
                      pass TLS through.
                    maxLength: 253
                    type: string
                  port:
                    description: The port of the endpoint. The default is the Service's port, or its node port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
              controllerManager:
                description: Settings for kube-controller-manager.
                properties:
                  extraArgs:
                    description: >-
                      Additional flags for the component. A flag listed here overrides Quorate's
                      value.
                    items:
                      description: A command-line flag.
                      properties:
                        name:
                          description: The name of the flag.
                          maxLength: 16384
                          type: string
                        value:
                          description: The value of the flag.
                          maxLength: 1048576
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                  extraEnvs:
                    description: Additional environment variables, in the format of a container's env.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumeMounts:
                    description: Additional volume mounts, in the format of a container's volumeMounts.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumes:
                    description: Additional volumes, in the format of a pod's volumes.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  image:
                    description: >-
                      The container image, instead of the default image. An image with no tag or
                      digest gets the version as its tag.
                    maxLength: 16384
                    type: string
                  placement:
                    description: >-
                      Scheduling constraints for this component. Each field that is set overrides the
                      same field of spec.placement.
                    properties:
                      affinity:
                        description: >-
                          The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                          prefer different Nodes and zones.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: The nodeSelector of the pods.
                        maxProperties: 1000
                        type: object
                      priorityClassName:
                        description: The priorityClassName of the pods.
                        maxLength: 16384
                        type: string
                      tolerations:
                        description: The tolerations of the pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      topologySpreadConstraints:
                        description: >-
                          The topologySpreadConstraints of the pods. A constraint without a labelSelector
                          selects the component's own pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                    type: object
                  replicas:
                    description: The number of pods. The default is spec.replicas.
                    format: int32
                    maximum: 9.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: The resource requests and limits of the component's container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: Resource limits by name, such as cpu and memory.
                        maxProperties: 1000
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: >-
                          Resource requests by name, such as cpu and memory. If neither requests nor
                          limits are set, small default requests apply.
                        maxProperties: 1000
                        type: object
                    type: object
                type: object
              etcd:
                description: "The etcd topology: pods, an EtcdadmCluster or an external etcd. At most one field may be set, and the default is pods. The topology cannot be changed after creation."
                maxProperties: 1
                properties:
                  clusterRef:
                    description: An EtcdadmCluster of the same Cluster, which you create.
                    properties:
                      name:
                        description: The name of the EtcdadmCluster, in this namespace.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  external:
                    description: An etcd that you run.
                    properties:
                      endpoints:
                        description: >-
                          The members' client URLs, such as https://etcd-1.example:2379. A change
                          replaces the API servers' pods.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 9
                        minItems: 1
                        type: array
                    required:
                    - endpoints
                    type: object
                  pods:
                    description: Members as pods, each on a volume.
                    properties:
                      certificates:
                        description: When etcd's CAs are replaced.
                        properties:
                          rotateCAAfter:
                            description: >-
                              Once this time has passed, etcd's CAs are replaced if they were made before it.
                              That restarts every member three times, one at a time and on the same volume,
                              and replaces the API servers' pods as often.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                        type: object
                      extraArgs:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: More etcd settings, by flag name. Those that Quorate manages are refused.
                        maxProperties: 100
                        type: object
                      image:
                        description: >-
                          An image of that version, with etcd and etcdutl on its path. The default is
                          etcd:VERSION-0 in the image repository.
                        maxLength: 16384
                        type: string
                      placement:
                        description: Each field that is set takes the place of that in spec.placement.
                        properties:
                          affinity:
                            description: >-
                              The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                              prefer different Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: The nodeSelector of the pods.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: The priorityClassName of the pods.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: The tolerations of the pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: >-
                              The topologySpreadConstraints of the pods. A constraint without a labelSelector
                              selects the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      quota:
                        description: >-
                          The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                          as 8Gi. etcd's default is 2Gi.
                        maxLength: 16384
                        x-kubernetes-int-or-string: true
                      replicas:
                        description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                        enum:
                        - 1
                        - 3
                        - 5
                        - 7
                        - 9
                        format: int32
                        type: integer
                      resources:
                        description: For each member's container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Resource limits by name, such as cpu and memory.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Resource requests by name, such as cpu and memory. If neither requests nor
                              limits are set, small default requests apply.
                            maxProperties: 1000
                            type: object
                        type: object
                      storage:
                        description: Each member's volume. A change replaces the members.
                        properties:
                          size:
                            description: >-
                              A quantity, of at least twice the quota. The default is 8Gi, or 1Gi more than
                              twice the quota if that is larger.
                            maxLength: 16384
                            x-kubernetes-int-or-string: true
                          storageClassName:
                            description: The default is the management cluster's default class.
                            maxLength: 16384
                            type: string
                        type: object
                      unhealthyTimeoutSeconds:
                        description: >-
                          How long a member may be unhealthy before it is replaced. The default is 300,
                          and 0 is for ever.
                        format: int32
                        maximum: 2147483647
                        minimum: 0.0
                        type: integer
                      version:
                        description: >-
                          The etcd version, from 3.5.20 on. It goes up one minor at a time. The default
                          is the one that runs, or at first 3.6.17.
                        maxLength: 16384
                        type: string
                    type: object
                type: object
              expose:
                description: Settings for the Service that exposes the API servers.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 1048576
                      type: string
                    description: Annotations for the Service, such as those that configure a load balancer.
                    maxProperties: 64
                    type: object
                  certSANs:
                    description: Additional DNS names and IP addresses for the API servers' certificate.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 64
                    type: array
                  loadBalancerClass:
                    description: >-
                      The loadBalancerClass of the Service, which selects a load balancer
                      implementation.
                    maxLength: 16384
                    type: string
                  loadBalancerSourceRanges:
                    description: >-
                      The networks, in CIDR notation, that may connect through the load balancer. The
                      default is all networks.
                    items:
                      maxLength: 16384
                      type: string
                    maxItems: 64
                    type: array
                  nodePort:
                    description: >-
                      The node port of the Service. By default Kubernetes picks a free port. The
                      field is immutable.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  port:
                    description: The port of the Service. The default is 6443. The field is immutable.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  type:
                    description: >-
                      The type of the Service. The default is ClusterIP. The field is immutable,
                      because the endpoint is derived from it.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              imagePullSecrets:
                description: >-
                  The names of the image pull Secrets for the control plane's pods in the
                  management cluster.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 16
                type: array
              imageRepository:
                description: >-
                  The registry that control-plane images are pulled from. The default is
                  registry.k8s.io.
                maxLength: 16384
                type: string
              karmada:
                description: >-
                  Settings that make this a Karmada control plane. The field cannot be added or
                  removed after creation.
                properties:
                  aggregatedAPIServer:
                    description: >-
                      Settings for karmada-aggregated-apiserver, which serves member clusters and
                      their proxy.
                    properties:
                      extraArgs:
                        description: >-
                          Additional flags for the component. A flag listed here overrides Quorate's
                          value.
                        items:
                          description: A command-line flag.
                          properties:
                            name:
                              description: The name of the flag.
                              maxLength: 16384
                              type: string
                            value:
                              description: The value of the flag.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: Additional environment variables, in the format of a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: Additional volume mounts, in the format of a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: Additional volumes, in the format of a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          The container image, instead of the default image. An image with no tag or
                          digest gets the version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: >-
                          Scheduling constraints for this component. Each field that is set overrides the
                          same field of spec.placement.
                        properties:
                          affinity:
                            description: >-
                              The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                              prefer different Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: The nodeSelector of the pods.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: The priorityClassName of the pods.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: The tolerations of the pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: >-
                              The topologySpreadConstraints of the pods. A constraint without a labelSelector
                              selects the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The number of pods. The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: The resource requests and limits of the component's container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Resource limits by name, such as cpu and memory.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Resource requests by name, such as cpu and memory. If neither requests nor
                              limits are set, small default requests apply.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  controllerManager:
                    description: Settings for karmada-controller-manager.
                    properties:
                      extraArgs:
                        description: >-
                          Additional flags for the component. A flag listed here overrides Quorate's
                          value.
                        items:
                          description: A command-line flag.
                          properties:
                            name:
                              description: The name of the flag.
                              maxLength: 16384
                              type: string
                            value:
                              description: The value of the flag.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: Additional environment variables, in the format of a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: Additional volume mounts, in the format of a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: Additional volumes, in the format of a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          The container image, instead of the default image. An image with no tag or
                          digest gets the version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: >-
                          Scheduling constraints for this component. Each field that is set overrides the
                          same field of spec.placement.
                        properties:
                          affinity:
                            description: >-
                              The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                              prefer different Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: The nodeSelector of the pods.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: The priorityClassName of the pods.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: The tolerations of the pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: >-
                              The topologySpreadConstraints of the pods. A constraint without a labelSelector
                              selects the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The number of pods. The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: The resource requests and limits of the component's container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Resource limits by name, such as cpu and memory.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Resource requests by name, such as cpu and memory. If neither requests nor
                              limits are set, small default requests apply.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  crds:
                    description: >-
                      The source of the release's crds.tar.gz, which may be at most 1000 KiB. Set at
                      most one of url, configMapName and secretName. The default is the release's page
                      on GitHub.
                    properties:
                      configMapName:
                        description: The name of a ConfigMap in this namespace that holds the archive.
                        maxLength: 16384
                        type: string
                      key:
                        description: The archive's key in the ConfigMap or the Secret. The default is crds.tar.gz.
                        maxLength: 16384
                        type: string
                      secretName:
                        description: The name of a Secret in this namespace that holds the archive.
                        maxLength: 16384
                        type: string
                      sha256:
                        description: >-
                          The expected SHA-256 of the archive, in hexadecimal. An archive with another
                          checksum is rejected.
                        maxLength: 16384
                        type: string
                      url:
                        description: >-
                          The URL of the archive. An http URL also requires sha256. The text {version} is
                          replaced with the release.
                        maxLength: 16384
                        type: string
                    type: object
                  descheduler:
                    description: >-
                      Settings for karmada-descheduler, which runs only if this field is set. An
                      empty object enables it with the defaults.
                    properties:
                      extraArgs:
                        description: >-
                          Additional flags for the component. A flag listed here overrides Quorate's
                          value.
                        items:
                          description: A command-line flag.
                          properties:
                            name:
                              description: The name of the flag.
                              maxLength: 16384
                              type: string
                            value:
                              description: The value of the flag.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: Additional environment variables, in the format of a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: Additional volume mounts, in the format of a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: Additional volumes, in the format of a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          The container image, instead of the default image. An image with no tag or
                          digest gets the version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: >-
                          Scheduling constraints for this component. Each field that is set overrides the
                          same field of spec.placement.
                        properties:
                          affinity:
                            description: >-
                              The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                              prefer different Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: The nodeSelector of the pods.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: The priorityClassName of the pods.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: The tolerations of the pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: >-
                              The topologySpreadConstraints of the pods. A constraint without a labelSelector
                              selects the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The number of pods. The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: The resource requests and limits of the component's container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Resource limits by name, such as cpu and memory.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Resource requests by name, such as cpu and memory. If neither requests nor
                              limits are set, small default requests apply.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  imageRepository:
                    description: >-
                      The repository that Karmada's images are pulled from. The default is
                      docker.io/karmada.
                    maxLength: 16384
                    type: string
                  scheduler:
                    description: Settings for karmada-scheduler.
                    properties:
                      extraArgs:
                        description: >-
                          Additional flags for the component. A flag listed here overrides Quorate's
                          value.
                        items:
                          description: A command-line flag.
                          properties:
                            name:
                              description: The name of the flag.
                              maxLength: 16384
                              type: string
                            value:
                              description: The value of the flag.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: Additional environment variables, in the format of a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: Additional volume mounts, in the format of a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: Additional volumes, in the format of a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          The container image, instead of the default image. An image with no tag or
                          digest gets the version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: >-
                          Scheduling constraints for this component. Each field that is set overrides the
                          same field of spec.placement.
                        properties:
                          affinity:
                            description: >-
                              The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                              prefer different Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: The nodeSelector of the pods.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: The priorityClassName of the pods.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: The tolerations of the pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: >-
                              The topologySpreadConstraints of the pods. A constraint without a labelSelector
                              selects the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The number of pods. The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: The resource requests and limits of the component's container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Resource limits by name, such as cpu and memory.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Resource requests by name, such as cpu and memory. If neither requests nor
                              limits are set, small default requests apply.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                  version:
                    description: The Karmada release, v1.14 or later, such as v1.18.2.
                    maxLength: 256
                    type: string
                  webhook:
                    description: Settings for karmada-webhook.
                    properties:
                      extraArgs:
                        description: >-
                          Additional flags for the component. A flag listed here overrides Quorate's
                          value.
                        items:
                          description: A command-line flag.
                          properties:
                            name:
                              description: The name of the flag.
                              maxLength: 16384
                              type: string
                            value:
                              description: The value of the flag.
                              maxLength: 1048576
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      extraEnvs:
                        description: Additional environment variables, in the format of a container's env.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumeMounts:
                        description: Additional volume mounts, in the format of a container's volumeMounts.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      extraVolumes:
                        description: Additional volumes, in the format of a pod's volumes.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      image:
                        description: >-
                          The container image, instead of the default image. An image with no tag or
                          digest gets the version as its tag.
                        maxLength: 16384
                        type: string
                      placement:
                        description: >-
                          Scheduling constraints for this component. Each field that is set overrides the
                          same field of spec.placement.
                        properties:
                          affinity:
                            description: >-
                              The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                              prefer different Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: The nodeSelector of the pods.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: The priorityClassName of the pods.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: The tolerations of the pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: >-
                              The topologySpreadConstraints of the pods. A constraint without a labelSelector
                              selects the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      replicas:
                        description: The number of pods. The default is spec.replicas.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                      resources:
                        description: The resource requests and limits of the component's container.
                        properties:
                          limits:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: Resource limits by name, such as cpu and memory.
                            maxProperties: 1000
                            type: object
                          requests:
                            additionalProperties:
                              maxLength: 16384
                              x-kubernetes-int-or-string: true
                            description: >-
                              Resource requests by name, such as cpu and memory. If neither requests nor
                              limits are set, small default requests apply.
                            maxProperties: 1000
                            type: object
                        type: object
                    type: object
                required:
                - version
                type: object
              konnectivity:
                description: >-
                  Settings for Konnectivity, which tunnels to workers that the control plane's
                  pods cannot reach. It runs only if this field is set. An empty object enables it
                  with the defaults.
                properties:
                  agentImage:
                    description: >-
                      The image of the Konnectivity agent. The default is
                      kas-network-proxy/proxy-agent:v0.36.0 in the image repository.
                    maxLength: 16384
                    type: string
                  nodePort:
                    description: The node port for the agents. By default Kubernetes picks a free port.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  port:
                    description: >-
                      The Service port for the agents, which connect to it at the endpoint's host.
                      The default is 8132.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  serverImage:
                    description: >-
                      The image of the Konnectivity server. The default is
                      kas-network-proxy/proxy-server:v0.36.0 in the image repository.
                    maxLength: 16384
                    type: string
                type: object
              kubeletConfiguration:
                description: >-
                  Fields of a KubeletConfiguration. They apply to workers that join after the
                  change.
                maxProperties: 1000
                type: object
                x-kubernetes-preserve-unknown-fields: true
              networkPolicy:
                description: >-
                  Settings for the NetworkPolicies that limit what the pods may connect to, and
                  what may connect to etcd.
                properties:
                  enabled:
                    description: Whether Quorate creates NetworkPolicies. The default is true.
                    type: boolean
                  extraEgress:
                    description: >-
                      Additional egress rules for the API server and the other components, in the
                      format of a NetworkPolicy's egress. Webhooks and identity providers at private
                      addresses need a rule here.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraEtcdIngress:
                    description: >-
                      Additional ingress rules for etcd's pods, in the format of a NetworkPolicy's
                      ingress.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                type: object
              placement:
                description: >-
                  Scheduling constraints for all pods of the control plane. A component's own
                  placement overrides them.
                properties:
                  affinity:
                    description: >-
                      The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                      prefer different Nodes and zones.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    additionalProperties:
                      maxLength: 16384
                      type: string
                    description: The nodeSelector of the pods.
                    maxProperties: 1000
                    type: object
                  priorityClassName:
                    description: The priorityClassName of the pods.
                    maxLength: 16384
                    type: string
                  tolerations:
                    description: The tolerations of the pods.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  topologySpreadConstraints:
                    description: >-
                      The topologySpreadConstraints of the pods. A constraint without a labelSelector
                      selects the component's own pods.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                type: object
              replicas:
                default: 2
                description: >-
                  The number of API servers, from 1 to 9. It is also the default number of pods
                  for the other components.
                format: int32
                maximum: 9.0
                minimum: 1.0
                type: integer
              scheduler:
                description: Settings for kube-scheduler.
                properties:
                  extraArgs:
                    description: >-
                      Additional flags for the component. A flag listed here overrides Quorate's
                      value.
                    items:
                      description: A command-line flag.
                      properties:
                        name:
                          description: The name of the flag.
                          maxLength: 16384
                          type: string
                        value:
                          description: The value of the flag.
                          maxLength: 1048576
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 100
                    type: array
                  extraEnvs:
                    description: Additional environment variables, in the format of a container's env.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumeMounts:
                    description: Additional volume mounts, in the format of a container's volumeMounts.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraVolumes:
                    description: Additional volumes, in the format of a pod's volumes.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  image:
                    description: >-
                      The container image, instead of the default image. An image with no tag or
                      digest gets the version as its tag.
                    maxLength: 16384
                    type: string
                  placement:
                    description: >-
                      Scheduling constraints for this component. Each field that is set overrides the
                      same field of spec.placement.
                    properties:
                      affinity:
                        description: >-
                          The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                          prefer different Nodes and zones.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      nodeSelector:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: The nodeSelector of the pods.
                        maxProperties: 1000
                        type: object
                      priorityClassName:
                        description: The priorityClassName of the pods.
                        maxLength: 16384
                        type: string
                      tolerations:
                        description: The tolerations of the pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                      topologySpreadConstraints:
                        description: >-
                          The topologySpreadConstraints of the pods. A constraint without a labelSelector
                          selects the component's own pods.
                        items:
                          maxProperties: 1000
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 64
                        type: array
                    type: object
                  replicas:
                    description: The number of pods. The default is spec.replicas.
                    format: int32
                    maximum: 9.0
                    minimum: 1.0
                    type: integer
                  resources:
                    description: The resource requests and limits of the component's container.
                    properties:
                      limits:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: Resource limits by name, such as cpu and memory.
                        maxProperties: 1000
                        type: object
                      requests:
                        additionalProperties:
                          maxLength: 16384
                          x-kubernetes-int-or-string: true
                        description: >-
                          Resource requests by name, such as cpu and memory. If neither requests nor
                          limits are set, small default requests apply.
                        maxProperties: 1000
                        type: object
                    type: object
                type: object
              version:
                description: >-
                  The Kubernetes version, v1.31 or later. A change may raise the minor version by
                  at most one.
                maxLength: 256
                type: string
                x-kubernetes-validations:
                - message: spec.version must be a Kubernetes version from v1.31 on, such as v1.34.3
                  rule: >-
                    self.matches('^\\s*v?1[.](3[1-9]|[4-9][0-9])[.][0-9]{1,4}([-+][0-9A-Za-z.+-]+)?\\s*$')
            required:
            - version
            type: object
            x-kubernetes-validations:
            - message: >-
                spec.etcd cannot be changed to another etcd, which would not have the cluster's
                data
              rule: >-
                (has(self.etcd) && has(self.etcd.clusterRef)) == (has(oldSelf.etcd) &&
                has(oldSelf.etcd.clusterRef)) && (has(self.etcd) && has(self.etcd.external)) ==
                (has(oldSelf.etcd) && has(oldSelf.etcd.external)) && (!(has(self.etcd) &&
                has(self.etcd.clusterRef)) || self.etcd.clusterRef == oldSelf.etcd.clusterRef)
            - message: >-
                spec.backup is for etcd as pods; with spec.etcd.clusterRef, set it on the
                EtcdadmCluster
              rule: "!has(self.backup) || !((has(self.etcd) && has(self.etcd.clusterRef)) || (has(self.etcd) && has(self.etcd.external)))"
            - message: spec.karmada cannot be added or removed
              rule: has(self.karmada) == has(oldSelf.karmada)
            - message: spec.konnectivity is for workers, and with spec.karmada there are none
              rule: "!has(self.karmada) || !has(self.konnectivity)"
            - message: spec.expose.type cannot be changed, since the cluster's endpoint follows from it
              rule: "(has(self.expose) && has(self.expose.type) ? self.expose.type : 'ClusterIP') == (has(oldSelf.expose) && has(oldSelf.expose.type) ? oldSelf.expose.type : 'ClusterIP')"
            - message: spec.expose.port cannot be changed, since the cluster's endpoint follows from it
              rule: "(has(self.expose) && has(self.expose.port) ? self.expose.port : 6443) == (has(oldSelf.expose) && has(oldSelf.expose.port) ? oldSelf.expose.port : 6443)"
            - message: >-
                spec.expose.nodePort cannot be changed, since the cluster's endpoint follows
                from it
              rule: "(has(self.expose) && has(self.expose.nodePort) ? self.expose.nodePort : 0) == (has(oldSelf.expose) && has(oldSelf.expose.nodePort) ? oldSelf.expose.nodePort : 0)"
          status:
            description: The observed state of the QuorateHostedControlPlane.
            properties:
              availableReplicas:
                description: The number of API server pods that are available.
                format: int32
                type: integer
              backup:
                description: The observed state of backups, if spec.backup is set.
                properties:
                  lastSnapshot:
                    description: The name of the newest verified EtcdSnapshot.
                    type: string
                  lastSnapshotTime:
                    description: The time at which the newest verified snapshot was taken.
                    format: date-time
                    type: string
                  message:
                    description: A human-readable explanation of the reason.
                    type: string
                  nextSnapshotTime:
                    description: >-
                      The time at which the next scheduled snapshot is due. The time is in the past
                      until that snapshot has been taken.
                    format: date-time
                    type: string
                  reason:
                    description: >-
                      The reason why backups are failing, as one CamelCase word. It is absent while
                      backups work.
                    type: string
                  restorable:
                    description: >-
                      The stretches of time, any moment of which the continuous backup can restore,
                      oldest first. There are several only after a gap. The end of the last is brought
                      up to date every five minutes.
                    items:
                      description: A stretch of time without a gap.
                      properties:
                        from:
                          description: The first moment that can be restored.
                          format: date-time
                          type: string
                        until:
                          description: >-
                            The time by which every write is stored. If etcd was idle then, restore latest
                            or the time of its last write.
                          format: date-time
                          type: string
                      required:
                      - from
                      - until
                      type: object
                    type: array
                  warning:
                    description: "A problem that does not stop backups, such as a store that is unencrypted without setting unencrypted: true."
                    type: string
                type: object
              certificateExpiry:
                description: The earliest expiry time among the certificates that Quorate renews.
                format: date-time
                type: string
              conditions:
                description: >-
                  The conditions of the control plane. Available is true while the Kubernetes API
                  works, and Ready is true while the control plane also matches its spec.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              etcd:
                description: >-
                  The observed state of etcd, in any topology. The endpoints are all those that
                  any API server uses. For a member that runs as a pod, the field machine holds the
                  member's name.
                properties:
                  endpoints:
                    description: The client URLs of etcd.
                    items:
                      type: string
                    type: array
                  members:
                    description: >-
                      The members of etcd. For an external etcd, each entry describes the server that
                      answers at one endpoint.
                    items:
                      description: One etcd member.
                      properties:
                        alarms:
                          description: "The alarms that the member has raised: NOSPACE or CORRUPT."
                          items:
                            type: string
                          type: array
                        certificateExpiry:
                          description: The time at which the member's serving certificate expires.
                          format: date-time
                          type: string
                        clientURL:
                          description: The URL at which clients reach the member.
                          type: string
                        databaseSize:
                          description: >-
                            The size of the member's database file in MiB, rounded up to two significant
                            digits, such as 120Mi.
                          type: string
                        healthy:
                          description: Whether the member answers, has a leader and is up to date.
                          type: boolean
                        id:
                          description: The member id, in hexadecimal as etcdctl prints it.
                          type: string
                        leader:
                          description: Whether the member is the leader.
                          type: boolean
                        learner:
                          description: Whether the member is a learner, which is catching up and has no vote.
                          type: boolean
                        machine:
                          description: >-
                            The name of the Machine that the member runs on. It is absent if the member has
                            no Machine.
                          type: string
                        message:
                          description: The reason why the member is not healthy.
                          type: string
                        peerURL:
                          description: The URL at which the other members reach the member.
                          type: string
                        unhealthySince:
                          description: The time from which the member's failure counts towards its replacement.
                          format: date-time
                          type: string
                        version:
                          description: The etcd version of the member.
                          type: string
                      required:
                      - healthy
                      - id
                      - leader
                      - learner
                      - peerURL
                      type: object
                    type: array
                type: object
              externalManagedControlPlane:
                description: Always true, which tells Cluster API that the control plane has no Nodes.
                type: boolean
              initialization:
                description: The initialization milestones that Cluster API waits for.
                properties:
                  controlPlaneInitialized:
                    description: Whether the Kubernetes API has answered, so that workers can join.
                    type: boolean
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: The number of API server pods that are ready.
                format: int32
                type: integer
              replicas:
                description: The number of API server pods.
                format: int32
                type: integer
              selector:
                description: The label selector of the API server pods.
                type: string
              upToDateReplicas:
                description: The number of API server pods that match the spec.
                format: int32
                type: integer
              version:
                description: The lowest Kubernetes version that is running.
                type: string
            type: object
        required:
        - spec
        title: QuorateHostedControlPlane
        type: object
        x-kubernetes-validations:
        - message: metadata.name may have at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
  name: quoratehostedcontrolplanetemplates.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: QuorateHostedControlPlaneTemplate
    plural: quoratehostedcontrolplanetemplates
    shortNames:
    - qhcpt
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: A template from which a ClusterClass creates a QuorateHostedControlPlane.
        properties:
          spec:
            description: The desired state of the template.
            properties:
              template:
                description: The metadata and spec of the control planes that are created from this template.
                properties:
                  metadata:
                    description: Labels and annotations for the control plane.
                    properties:
                      annotations:
                        additionalProperties:
                          maxLength: 1048576
                          type: string
                        description: Annotations to add. Annotations that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                      labels:
                        additionalProperties:
                          maxLength: 16384
                          type: string
                        description: Labels to add. Labels that Quorate or Cluster API manage are rejected.
                        maxProperties: 1000
                        type: object
                    type: object
                  spec:
                    description: The desired state of the QuorateHostedControlPlane.
                    properties:
                      addons:
                        description: Settings for CoreDNS and kube-proxy.
                        properties:
                          coreDNS:
                            description: >-
                              Settings for CoreDNS. After the first installation, Quorate updates only its
                              image and its role.
                            properties:
                              enabled:
                                description: Whether Quorate installs and updates CoreDNS. The default is true.
                                type: boolean
                              imageRepository:
                                description: >-
                                  The repository that holds the image named coredns. The default is the
                                  repository of the other images.
                                maxLength: 16384
                                type: string
                              imageTag:
                                description: >-
                                  The tag of the CoreDNS image. The default is the tag that kubeadm uses for the
                                  control plane's version.
                                maxLength: 16384
                                type: string
                            type: object
                          kubeProxy:
                            description: Settings for kube-proxy. Its image follows the control plane's version.
                            properties:
                              configuration:
                                description: Fields of a KubeProxyConfiguration, such as mode.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              enabled:
                                description: Whether Quorate installs and updates kube-proxy. The default is true.
                                type: boolean
                            type: object
                        type: object
                      apiServer:
                        description: Settings for kube-apiserver.
                        properties:
                          extraArgs:
                            description: >-
                              Additional flags for the component. A flag listed here overrides Quorate's
                              value.
                            items:
                              description: A command-line flag.
                              properties:
                                name:
                                  description: The name of the flag.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the flag.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            type: array
                          extraEnvs:
                            description: Additional environment variables, in the format of a container's env.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumeMounts:
                            description: Additional volume mounts, in the format of a container's volumeMounts.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumes:
                            description: Additional volumes, in the format of a pod's volumes.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          image:
                            description: >-
                              The container image, instead of the default image. An image with no tag or
                              digest gets the version as its tag.
                            maxLength: 16384
                            type: string
                          placement:
                            description: >-
                              Scheduling constraints for this component. Each field that is set overrides the
                              same field of spec.placement.
                            properties:
                              affinity:
                                description: >-
                                  The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                  prefer different Nodes and zones.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: The nodeSelector of the pods.
                                maxProperties: 1000
                                type: object
                              priorityClassName:
                                description: The priorityClassName of the pods.
                                maxLength: 16384
                                type: string
                              tolerations:
                                description: The tolerations of the pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              topologySpreadConstraints:
                                description: >-
                                  The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                  selects the component's own pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                            type: object
                          replicas:
                            description: "Rejected if set: the number of API servers is spec.replicas."
                            format: int32
                            maximum: 9.0
                            minimum: 1.0
                            type: integer
                            x-kubernetes-validations:
                            - message: set spec.replicas instead
                              rule: "false"
                          resources:
                            description: The resource requests and limits of the component's container.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: Resource limits by name, such as cpu and memory.
                                maxProperties: 1000
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: >-
                                  Resource requests by name, such as cpu and memory. If neither requests nor
                                  limits are set, small default requests apply.
                                maxProperties: 1000
                                type: object
                            type: object
                        type: object
                      backup:
                        description: Backup settings, for etcd that runs as pods.
                        properties:
                          continuous:
                            description: >-
                              If set, even to {}, every change is also stored between snapshots, so that any
                              moment can be restored.
                            properties:
                              maxLagSeconds:
                                description: >-
                                  How many seconds of acknowledged writes may be missing from the store. A larger
                                  value means fewer requests to the store. The default is 10.
                                format: int32
                                maximum: 600.0
                                minimum: 2.0
                                type: integer
                              retentionHours:
                                description: For how many hours back every moment can be restored. The default is 24.
                                format: int32
                                maximum: 8784.0
                                minimum: 1.0
                                type: integer
                            type: object
                          retention:
                            description: How many of the snapshots that Quorate takes automatically are kept.
                            properties:
                              count:
                                description: The number of snapshots to keep. The default is 10.
                                format: int32
                                maximum: 1000.0
                                minimum: 1.0
                                type: integer
                              maxAgeDays:
                                description: >-
                                  The maximum age of a snapshot in days, measured from the newest snapshot. Older
                                  snapshots are deleted, whatever the count. By default there is no age limit.
                                format: int32
                                maximum: 36500.0
                                minimum: 1.0
                                type: integer
                            type: object
                          schedule:
                            description: >-
                              The schedule for snapshots, as a cron expression in UTC, such as "0 */6 * * *"
                              or "@daily". By default no snapshots are scheduled.
                            maxLength: 128
                            type: string
                          store:
                            description: >-
                              The store that snapshots are written to. Once a store is set, Quorate also
                              takes a snapshot before each upgrade.
                            properties:
                              encryption:
                                description: "The age keys that snapshots are encrypted with. A store that snapshots are written to must set either this field or unencrypted: true."
                                minProperties: 1
                                properties:
                                  recipients:
                                    description: >-
                                      The age public keys, each starting with age1, that snapshots are encrypted to.
                                      Taking snapshots needs no private key.
                                    items:
                                      maxLength: 16384
                                      type: string
                                    maxItems: 16
                                    type: array
                                  secretName:
                                    description: >-
                                      The name of a Secret in this namespace that holds private key files from
                                      age-keygen, under any data keys. A restore requires this Secret. Snapshots are
                                      encrypted to its keys as well as to the recipients.
                                    maxLength: 253
                                    type: string
                                type: object
                              folder:
                                description: A folder on a volume that is mounted in the manager's pod.
                                properties:
                                  path:
                                    description: >-
                                      The path of the folder, relative to ROOT/NAMESPACE, where ROOT is the manager's
                                      --snapshot-root. The default is ROOT/NAMESPACE itself.
                                    maxLength: 512
                                    type: string
                                type: object
                              legacyUnencrypted:
                                description: >-
                                  Set by Quorate on a store that an earlier release accepted with neither
                                  encryption nor unencrypted, so that the object can still be moved. Quorate removes this
                                  field once the store sets one of the two.
                                type: boolean
                              s3:
                                description: A bucket in Amazon S3 or in an S3-compatible server.
                                properties:
                                  bucket:
                                    description: The name of the bucket, which must already exist.
                                    maxLength: 255
                                    minLength: 1
                                    type: string
                                  checksums:
                                    description: >-
                                      Whether uploads carry a SHA-256 checksum. Buckets with Object Lock require a
                                      checksum, and some servers reject one. By default Quorate sends checksums to AWS,
                                      and to any other server only after it has rejected an upload without one.
                                    type: boolean
                                  endpoint:
                                    description: >-
                                      The URL of the server, such as https://s3.example:9000. The default is Amazon
                                      S3.
                                    maxLength: 512
                                    type: string
                                  kmsKeyID:
                                    description: >-
                                      The ID, alias or ARN of the KMS key for server-side encryption. If it is set,
                                      serverSideEncryption defaults to aws:kms.
                                    maxLength: 2048
                                    type: string
                                  prefix:
                                    description: >-
                                      The prefix of every object key, such as etcd/production. The default is no
                                      prefix.
                                    maxLength: 512
                                    type: string
                                  region:
                                    description: The region of the bucket. The default is us-east-1.
                                    maxLength: 64
                                    type: string
                                  secretName:
                                    description: >-
                                      The name of a Secret in this namespace with the keys AWS_ACCESS_KEY_ID and
                                      AWS_SECRET_ACCESS_KEY. The Secret may also have AWS_SESSION_TOKEN, and ca.crt with
                                      the CAs to trust instead of the system's CAs.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  serverSideEncryption:
                                    description: "The server-side encryption to request, for buckets whose policy requires it: AES256, aws:kms or aws:kms:dsse. It is no substitute for the store's encryption field, because anyone who may read the bucket still gets the decrypted file."
                                    enum:
                                    - AES256
                                    - aws:kms
                                    - aws:kms:dsse
                                    type: string
                                  virtualHostedStyle:
                                    description: >-
                                      Whether the bucket is named in the host name instead of the path, which some
                                      servers require. The default is false.
                                    type: boolean
                                required:
                                - bucket
                                - secretName
                                type: object
                              unencrypted:
                                description: >-
                                  Whether to store snapshots without encryption. Anyone who can read the store
                                  can then read the cluster's Secrets. The default is false.
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: a store has exactly one of s3 and folder
                              rule: has(self.s3) != has(self.folder)
                            - message: "a store cannot have both encryption and unencrypted: true"
                              rule: "!(has(self.encryption) && has(self.unencrypted) && self.unencrypted)"
                        required:
                        - store
                        type: object
                      certificates:
                        description: Settings for the lifetime of certificates, and for rotating the Kubernetes CAs.
                        properties:
                          holdRotation:
                            description: >-
                              Whether a rotation waits before its last phase, while old and new credentials
                              both work.
                            type: boolean
                          rotateCAAfter:
                            description: >-
                              A time that triggers a rotation. Once it has passed, the cluster's CA, the
                              front proxy's CA and the service-account key are replaced if the first was created
                              before it. The control plane is rolled out four times for that, and each
                              MachineDeployment twice.
                            format: date-time
                            pattern: >-
                              ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                            type: string
                          validitySeconds:
                            description: >-
                              The lifetime in seconds of all certificates except the CAs. Each certificate is
                              renewed when a third of its lifetime is left. The default is one year.
                            format: int32
                            maximum: 2147483647
                            minimum: 60.0
                            type: integer
                        type: object
                      controllerManager:
                        description: Settings for kube-controller-manager.
                        properties:
                          extraArgs:
                            description: >-
                              Additional flags for the component. A flag listed here overrides Quorate's
                              value.
                            items:
                              description: A command-line flag.
                              properties:
                                name:
                                  description: The name of the flag.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the flag.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            type: array
                          extraEnvs:
                            description: Additional environment variables, in the format of a container's env.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumeMounts:
                            description: Additional volume mounts, in the format of a container's volumeMounts.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumes:
                            description: Additional volumes, in the format of a pod's volumes.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          image:
                            description: >-
                              The container image, instead of the default image. An image with no tag or
                              digest gets the version as its tag.
                            maxLength: 16384
                            type: string
                          placement:
                            description: >-
                              Scheduling constraints for this component. Each field that is set overrides the
                              same field of spec.placement.
                            properties:
                              affinity:
                                description: >-
                                  The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                  prefer different Nodes and zones.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: The nodeSelector of the pods.
                                maxProperties: 1000
                                type: object
                              priorityClassName:
                                description: The priorityClassName of the pods.
                                maxLength: 16384
                                type: string
                              tolerations:
                                description: The tolerations of the pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              topologySpreadConstraints:
                                description: >-
                                  The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                  selects the component's own pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                            type: object
                          replicas:
                            description: The number of pods. The default is spec.replicas.
                            format: int32
                            maximum: 9.0
                            minimum: 1.0
                            type: integer
                          resources:
                            description: The resource requests and limits of the component's container.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: Resource limits by name, such as cpu and memory.
                                maxProperties: 1000
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: >-
                                  Resource requests by name, such as cpu and memory. If neither requests nor
                                  limits are set, small default requests apply.
                                maxProperties: 1000
                                type: object
                            type: object
                        type: object
                      etcd:
                        description: "The etcd topology: pods, an EtcdadmCluster or an external etcd. At most one field may be set, and the default is pods. The topology cannot be changed after creation."
                        maxProperties: 1
                        properties:
                          clusterRef:
                            description: An EtcdadmCluster of the same Cluster, which you create.
                            properties:
                              name:
                                description: The name of the EtcdadmCluster, in this namespace.
                                maxLength: 63
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - name
                            type: object
                          external:
                            description: An etcd that you run.
                            properties:
                              endpoints:
                                description: >-
                                  The members' client URLs, such as https://etcd-1.example:2379. A change
                                  replaces the API servers' pods.
                                items:
                                  maxLength: 16384
                                  type: string
                                maxItems: 9
                                minItems: 1
                                type: array
                            required:
                            - endpoints
                            type: object
                          pods:
                            description: Members as pods, each on a volume.
                            properties:
                              certificates:
                                description: When etcd's CAs are replaced.
                                properties:
                                  rotateCAAfter:
                                    description: >-
                                      Once this time has passed, etcd's CAs are replaced if they were made before it.
                                      That restarts every member three times, one at a time and on the same volume,
                                      and replaces the API servers' pods as often.
                                    format: date-time
                                    pattern: >-
                                      ^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                                    type: string
                                type: object
                              extraArgs:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: More etcd settings, by flag name. Those that Quorate manages are refused.
                                maxProperties: 100
                                type: object
                              image:
                                description: >-
                                  An image of that version, with etcd and etcdutl on its path. The default is
                                  etcd:VERSION-0 in the image repository.
                                maxLength: 16384
                                type: string
                              placement:
                                description: Each field that is set takes the place of that in spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                      prefer different Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: The nodeSelector of the pods.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: The priorityClassName of the pods.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: The tolerations of the pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: >-
                                      The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                      selects the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              quota:
                                description: >-
                                  The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such
                                  as 8Gi. etcd's default is 2Gi.
                                maxLength: 16384
                                x-kubernetes-int-or-string: true
                              replicas:
                                description: "The number of members: 1, 3, 5, 7 or 9. The default is 3."
                                enum:
                                - 1
                                - 3
                                - 5
                                - 7
                                - 9
                                format: int32
                                type: integer
                              resources:
                                description: For each member's container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Resource limits by name, such as cpu and memory.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Resource requests by name, such as cpu and memory. If neither requests nor
                                      limits are set, small default requests apply.
                                    maxProperties: 1000
                                    type: object
                                type: object
                              storage:
                                description: Each member's volume. A change replaces the members.
                                properties:
                                  size:
                                    description: >-
                                      A quantity, of at least twice the quota. The default is 8Gi, or 1Gi more than
                                      twice the quota if that is larger.
                                    maxLength: 16384
                                    x-kubernetes-int-or-string: true
                                  storageClassName:
                                    description: The default is the management cluster's default class.
                                    maxLength: 16384
                                    type: string
                                type: object
                              unhealthyTimeoutSeconds:
                                description: >-
                                  How long a member may be unhealthy before it is replaced. The default is 300,
                                  and 0 is for ever.
                                format: int32
                                maximum: 2147483647
                                minimum: 0.0
                                type: integer
                              version:
                                description: >-
                                  The etcd version, from 3.5.20 on. It goes up one minor at a time. The default
                                  is the one that runs, or at first 3.6.17.
                                maxLength: 16384
                                type: string
                            type: object
                        type: object
                      expose:
                        description: Settings for the Service that exposes the API servers.
                        properties:
                          annotations:
                            additionalProperties:
                              maxLength: 1048576
                              type: string
                            description: Annotations for the Service, such as those that configure a load balancer.
                            maxProperties: 64
                            type: object
                          certSANs:
                            description: Additional DNS names and IP addresses for the API servers' certificate.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 64
                            type: array
                          loadBalancerClass:
                            description: >-
                              The loadBalancerClass of the Service, which selects a load balancer
                              implementation.
                            maxLength: 16384
                            type: string
                          loadBalancerSourceRanges:
                            description: >-
                              The networks, in CIDR notation, that may connect through the load balancer. The
                              default is all networks.
                            items:
                              maxLength: 16384
                              type: string
                            maxItems: 64
                            type: array
                          nodePort:
                            description: >-
                              The node port of the Service. By default Kubernetes picks a free port. The
                              field is immutable.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          port:
                            description: The port of the Service. The default is 6443. The field is immutable.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          type:
                            description: >-
                              The type of the Service. The default is ClusterIP. The field is immutable,
                              because the endpoint is derived from it.
                            enum:
                            - ClusterIP
                            - NodePort
                            - LoadBalancer
                            type: string
                        type: object
                      imagePullSecrets:
                        description: >-
                          The names of the image pull Secrets for the control plane's pods in the
                          management cluster.
                        items:
                          maxLength: 16384
                          type: string
                        maxItems: 16
                        type: array
                      imageRepository:
                        description: >-
                          The registry that control-plane images are pulled from. The default is
                          registry.k8s.io.
                        maxLength: 16384
                        type: string
                      karmada:
                        description: >-
                          Settings that make this a Karmada control plane. The field cannot be added or
                          removed after creation.
                        properties:
                          aggregatedAPIServer:
                            description: >-
                              Settings for karmada-aggregated-apiserver, which serves member clusters and
                              their proxy.
                            properties:
                              extraArgs:
                                description: >-
                                  Additional flags for the component. A flag listed here overrides Quorate's
                                  value.
                                items:
                                  description: A command-line flag.
                                  properties:
                                    name:
                                      description: The name of the flag.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: The value of the flag.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: Additional environment variables, in the format of a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: Additional volume mounts, in the format of a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: Additional volumes, in the format of a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  The container image, instead of the default image. An image with no tag or
                                  digest gets the version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: >-
                                  Scheduling constraints for this component. Each field that is set overrides the
                                  same field of spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                      prefer different Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: The nodeSelector of the pods.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: The priorityClassName of the pods.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: The tolerations of the pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: >-
                                      The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                      selects the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The number of pods. The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: The resource requests and limits of the component's container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Resource limits by name, such as cpu and memory.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Resource requests by name, such as cpu and memory. If neither requests nor
                                      limits are set, small default requests apply.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          controllerManager:
                            description: Settings for karmada-controller-manager.
                            properties:
                              extraArgs:
                                description: >-
                                  Additional flags for the component. A flag listed here overrides Quorate's
                                  value.
                                items:
                                  description: A command-line flag.
                                  properties:
                                    name:
                                      description: The name of the flag.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: The value of the flag.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: Additional environment variables, in the format of a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: Additional volume mounts, in the format of a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: Additional volumes, in the format of a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  The container image, instead of the default image. An image with no tag or
                                  digest gets the version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: >-
                                  Scheduling constraints for this component. Each field that is set overrides the
                                  same field of spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                      prefer different Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: The nodeSelector of the pods.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: The priorityClassName of the pods.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: The tolerations of the pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: >-
                                      The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                      selects the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The number of pods. The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: The resource requests and limits of the component's container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Resource limits by name, such as cpu and memory.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Resource requests by name, such as cpu and memory. If neither requests nor
                                      limits are set, small default requests apply.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          crds:
                            description: >-
                              The source of the release's crds.tar.gz, which may be at most 1000 KiB. Set at
                              most one of url, configMapName and secretName. The default is the release's page
                              on GitHub.
                            properties:
                              configMapName:
                                description: The name of a ConfigMap in this namespace that holds the archive.
                                maxLength: 16384
                                type: string
                              key:
                                description: The archive's key in the ConfigMap or the Secret. The default is crds.tar.gz.
                                maxLength: 16384
                                type: string
                              secretName:
                                description: The name of a Secret in this namespace that holds the archive.
                                maxLength: 16384
                                type: string
                              sha256:
                                description: >-
                                  The expected SHA-256 of the archive, in hexadecimal. An archive with another
                                  checksum is rejected.
                                maxLength: 16384
                                type: string
                              url:
                                description: >-
                                  The URL of the archive. An http URL also requires sha256. The text {version} is
                                  replaced with the release.
                                maxLength: 16384
                                type: string
                            type: object
                          descheduler:
                            description: >-
                              Settings for karmada-descheduler, which runs only if this field is set. An
                              empty object enables it with the defaults.
                            properties:
                              extraArgs:
                                description: >-
                                  Additional flags for the component. A flag listed here overrides Quorate's
                                  value.
                                items:
                                  description: A command-line flag.
                                  properties:
                                    name:
                                      description: The name of the flag.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: The value of the flag.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: Additional environment variables, in the format of a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: Additional volume mounts, in the format of a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: Additional volumes, in the format of a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  The container image, instead of the default image. An image with no tag or
                                  digest gets the version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: >-
                                  Scheduling constraints for this component. Each field that is set overrides the
                                  same field of spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                      prefer different Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: The nodeSelector of the pods.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: The priorityClassName of the pods.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: The tolerations of the pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: >-
                                      The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                      selects the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The number of pods. The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: The resource requests and limits of the component's container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Resource limits by name, such as cpu and memory.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Resource requests by name, such as cpu and memory. If neither requests nor
                                      limits are set, small default requests apply.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          imageRepository:
                            description: >-
                              The repository that Karmada's images are pulled from. The default is
                              docker.io/karmada.
                            maxLength: 16384
                            type: string
                          scheduler:
                            description: Settings for karmada-scheduler.
                            properties:
                              extraArgs:
                                description: >-
                                  Additional flags for the component. A flag listed here overrides Quorate's
                                  value.
                                items:
                                  description: A command-line flag.
                                  properties:
                                    name:
                                      description: The name of the flag.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: The value of the flag.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: Additional environment variables, in the format of a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: Additional volume mounts, in the format of a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: Additional volumes, in the format of a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  The container image, instead of the default image. An image with no tag or
                                  digest gets the version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: >-
                                  Scheduling constraints for this component. Each field that is set overrides the
                                  same field of spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                      prefer different Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: The nodeSelector of the pods.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: The priorityClassName of the pods.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: The tolerations of the pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: >-
                                      The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                      selects the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The number of pods. The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: The resource requests and limits of the component's container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Resource limits by name, such as cpu and memory.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Resource requests by name, such as cpu and memory. If neither requests nor
                                      limits are set, small default requests apply.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                          version:
                            description: The Karmada release, v1.14 or later, such as v1.18.2.
                            maxLength: 256
                            type: string
                          webhook:
                            description: Settings for karmada-webhook.
                            properties:
                              extraArgs:
                                description: >-
                                  Additional flags for the component. A flag listed here overrides Quorate's
                                  value.
                                items:
                                  description: A command-line flag.
                                  properties:
                                    name:
                                      description: The name of the flag.
                                      maxLength: 16384
                                      type: string
                                    value:
                                      description: The value of the flag.
                                      maxLength: 1048576
                                      type: string
                                  required:
                                  - name
                                  type: object
                                maxItems: 100
                                type: array
                              extraEnvs:
                                description: Additional environment variables, in the format of a container's env.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumeMounts:
                                description: Additional volume mounts, in the format of a container's volumeMounts.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              extraVolumes:
                                description: Additional volumes, in the format of a pod's volumes.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              image:
                                description: >-
                                  The container image, instead of the default image. An image with no tag or
                                  digest gets the version as its tag.
                                maxLength: 16384
                                type: string
                              placement:
                                description: >-
                                  Scheduling constraints for this component. Each field that is set overrides the
                                  same field of spec.placement.
                                properties:
                                  affinity:
                                    description: >-
                                      The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                      prefer different Nodes and zones.
                                    maxProperties: 1000
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  nodeSelector:
                                    additionalProperties:
                                      maxLength: 16384
                                      type: string
                                    description: The nodeSelector of the pods.
                                    maxProperties: 1000
                                    type: object
                                  priorityClassName:
                                    description: The priorityClassName of the pods.
                                    maxLength: 16384
                                    type: string
                                  tolerations:
                                    description: The tolerations of the pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                  topologySpreadConstraints:
                                    description: >-
                                      The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                      selects the component's own pods.
                                    items:
                                      maxProperties: 1000
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    maxItems: 64
                                    type: array
                                type: object
                              replicas:
                                description: The number of pods. The default is spec.replicas.
                                format: int32
                                maximum: 9.0
                                minimum: 1.0
                                type: integer
                              resources:
                                description: The resource requests and limits of the component's container.
                                properties:
                                  limits:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: Resource limits by name, such as cpu and memory.
                                    maxProperties: 1000
                                    type: object
                                  requests:
                                    additionalProperties:
                                      maxLength: 16384
                                      x-kubernetes-int-or-string: true
                                    description: >-
                                      Resource requests by name, such as cpu and memory. If neither requests nor
                                      limits are set, small default requests apply.
                                    maxProperties: 1000
                                    type: object
                                type: object
                            type: object
                        required:
                        - version
                        type: object
                      konnectivity:
                        description: >-
                          Settings for Konnectivity, which tunnels to workers that the control plane's
                          pods cannot reach. It runs only if this field is set. An empty object enables it
                          with the defaults.
                        properties:
                          agentImage:
                            description: >-
                              The image of the Konnectivity agent. The default is
                              kas-network-proxy/proxy-agent:v0.36.0 in the image repository.
                            maxLength: 16384
                            type: string
                          nodePort:
                            description: The node port for the agents. By default Kubernetes picks a free port.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          port:
                            description: >-
                              The Service port for the agents, which connect to it at the endpoint's host.
                              The default is 8132.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          serverImage:
                            description: >-
                              The image of the Konnectivity server. The default is
                              kas-network-proxy/proxy-server:v0.36.0 in the image repository.
                            maxLength: 16384
                            type: string
                        type: object
                      kubeletConfiguration:
                        description: >-
                          Fields of a KubeletConfiguration. They apply to workers that join after the
                          change.
                        maxProperties: 1000
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      networkPolicy:
                        description: >-
                          Settings for the NetworkPolicies that limit what the pods may connect to, and
                          what may connect to etcd.
                        properties:
                          enabled:
                            description: Whether Quorate creates NetworkPolicies. The default is true.
                            type: boolean
                          extraEgress:
                            description: >-
                              Additional egress rules for the API server and the other components, in the
                              format of a NetworkPolicy's egress. Webhooks and identity providers at private
                              addresses need a rule here.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraEtcdIngress:
                            description: >-
                              Additional ingress rules for etcd's pods, in the format of a NetworkPolicy's
                              ingress.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      placement:
                        description: >-
                          Scheduling constraints for all pods of the control plane. A component's own
                          placement overrides them.
                        properties:
                          affinity:
                            description: >-
                              The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                              prefer different Nodes and zones.
                            maxProperties: 1000
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nodeSelector:
                            additionalProperties:
                              maxLength: 16384
                              type: string
                            description: The nodeSelector of the pods.
                            maxProperties: 1000
                            type: object
                          priorityClassName:
                            description: The priorityClassName of the pods.
                            maxLength: 16384
                            type: string
                          tolerations:
                            description: The tolerations of the pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          topologySpreadConstraints:
                            description: >-
                              The topologySpreadConstraints of the pods. A constraint without a labelSelector
                              selects the component's own pods.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                        type: object
                      scheduler:
                        description: Settings for kube-scheduler.
                        properties:
                          extraArgs:
                            description: >-
                              Additional flags for the component. A flag listed here overrides Quorate's
                              value.
                            items:
                              description: A command-line flag.
                              properties:
                                name:
                                  description: The name of the flag.
                                  maxLength: 16384
                                  type: string
                                value:
                                  description: The value of the flag.
                                  maxLength: 1048576
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            type: array
                          extraEnvs:
                            description: Additional environment variables, in the format of a container's env.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumeMounts:
                            description: Additional volume mounts, in the format of a container's volumeMounts.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          extraVolumes:
                            description: Additional volumes, in the format of a pod's volumes.
                            items:
                              maxProperties: 1000
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 64
                            type: array
                          image:
                            description: >-
                              The container image, instead of the default image. An image with no tag or
                              digest gets the version as its tag.
                            maxLength: 16384
                            type: string
                          placement:
                            description: >-
                              Scheduling constraints for this component. Each field that is set overrides the
                              same field of spec.placement.
                            properties:
                              affinity:
                                description: >-
                                  The affinity of the pods. Unless podAntiAffinity is set, a component's pods
                                  prefer different Nodes and zones.
                                maxProperties: 1000
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              nodeSelector:
                                additionalProperties:
                                  maxLength: 16384
                                  type: string
                                description: The nodeSelector of the pods.
                                maxProperties: 1000
                                type: object
                              priorityClassName:
                                description: The priorityClassName of the pods.
                                maxLength: 16384
                                type: string
                              tolerations:
                                description: The tolerations of the pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                              topologySpreadConstraints:
                                description: >-
                                  The topologySpreadConstraints of the pods. A constraint without a labelSelector
                                  selects the component's own pods.
                                items:
                                  maxProperties: 1000
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                            type: object
                          replicas:
                            description: The number of pods. The default is spec.replicas.
                            format: int32
                            maximum: 9.0
                            minimum: 1.0
                            type: integer
                          resources:
                            description: The resource requests and limits of the component's container.
                            properties:
                              limits:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: Resource limits by name, such as cpu and memory.
                                maxProperties: 1000
                                type: object
                              requests:
                                additionalProperties:
                                  maxLength: 16384
                                  x-kubernetes-int-or-string: true
                                description: >-
                                  Resource requests by name, such as cpu and memory. If neither requests nor
                                  limits are set, small default requests apply.
                                maxProperties: 1000
                                type: object
                            type: object
                        type: object
                    type: object
                type: object
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: clusterversions.tenancy.x-k8s.io
spec:
  group: tenancy.x-k8s.io
  names:
    kind: ClusterVersion
    plural: clusterversions
    shortNames:
    - cv
    singular: clusterversion
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A cluster-scoped set of StatefulSets and Services from which VirtualClusters
          are created.
        properties:
          spec:
            description: "The desired state of the ClusterVersion: the manifests of the control plane's components."
            properties:
              apiServer:
                description: >-
                  The manifests of the API server. The StatefulSet must be named apiserver, and a
                  Service is required.
                properties:
                  service:
                    description: The complete manifest of the component's Service.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  statefulset:
                    description: The complete manifest of the component's StatefulSet.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              controllerManager:
                description: >-
                  The manifests of the controller manager. The StatefulSet must be named
                  controller-manager.
                properties:
                  service:
                    description: The complete manifest of the component's Service.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  statefulset:
                    description: The complete manifest of the component's StatefulSet.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              etcd:
                description: >-
                  The manifests of etcd. The StatefulSet must be named etcd, and a Service is
                  required.
                properties:
                  service:
                    description: The complete manifest of the component's Service.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  statefulset:
                    description: The complete manifest of the component's StatefulSet.
                    maxProperties: 1000
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              networkPolicy:
                description: >-
                  Settings for the NetworkPolicies that limit what the pods may connect to, and
                  what may connect to etcd.
                properties:
                  enabled:
                    description: Whether Quorate creates NetworkPolicies. The default is true.
                    type: boolean
                  extraEgress:
                    description: >-
                      Additional egress rules for the API server and the other components, in the
                      format of a NetworkPolicy's egress. Webhooks and identity providers at private
                      addresses need a rule here.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  extraEtcdIngress:
                    description: >-
                      Additional ingress rules for etcd's pods, in the format of a NetworkPolicy's
                      ingress.
                    items:
                      maxProperties: 1000
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                type: object
            required:
            - apiServer
            - etcd
            type: object
        required:
        - spec
        title: ClusterVersion
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
  name: virtualclusters.tenancy.x-k8s.io
spec:
  group: tenancy.x-k8s.io
  names:
    kind: VirtualCluster
    plural: virtualclusters
    shortNames:
    - vc
    singular: virtualcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterVersionName
      name: ClusterVersion
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.endpoint
      name: Endpoint
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.clusterNamespace
      name: Cluster-Namespace
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Kubernetes API without Nodes, which is created from a ClusterVersion and runs
          in a namespace of its own.
        properties:
          spec:
            description: The desired state of the VirtualCluster.
            properties:
              clusterDomain:
                description: >-
                  The DNS domain of the cluster. The API server's certificate names
                  kubernetes.default.svc in this domain. The default is cluster.local.
                maxLength: 200
                type: string
              clusterVersionName:
                description: >-
                  The name of the ClusterVersion, which need not exist yet. Later changes to the
                  ClusterVersion are applied to this cluster.
                maxLength: 253
                pattern: ^\s*[a-z0-9]([-.a-z0-9]*[a-z0-9])?\s*$
                type: string
              etcdStorage:
                description: >-
                  The PersistentVolumeClaim that each etcd member gets if the ClusterVersion
                  gives etcd no persistent volume. The field takes effect only when etcd is created.
                properties:
                  enabled:
                    description: >-
                      Whether Quorate adds the claim. If false, any restart may lose the cluster's
                      data. The default is true.
                    type: boolean
                  size:
                    description: The size of the claim, as a quantity. The default is 5Gi.
                    maxLength: 16384
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: >-
                      The StorageClass of the claim. The default is the management cluster's default
                      class.
                    maxLength: 253
                    type: string
                type: object
              opaqueMetaPrefixes:
                description: >-
                  Ignored by Quorate. The pod syncer, which is a separate program, reads this
                  field.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 1000
                type: array
              pkiExpireDays:
                description: >-
                  The lifetime in days of all certificates except the CA. The default is 365,
                  which 0 also selects.
                format: int64
                maximum: 3650.0
                minimum: 0.0
                type: integer
              serviceCidr:
                description: >-
                  The CIDR range of the tenant's Services, or two ranges separated by a comma. It
                  overrides the range in the ClusterVersion.
                maxLength: 100
                type: string
              transparentMetaPrefixes:
                description: >-
                  Ignored by Quorate. The pod syncer, which is a separate program, reads this
                  field.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 1000
                type: array
            required:
            - clusterVersionName
            type: object
          status:
            description: The observed state of the VirtualCluster.
            properties:
              clusterNamespace:
                description: The namespace that holds the cluster's pods and Secrets.
                type: string
              conditions:
                description: The conditions of the cluster. Ready is true in phase Running.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: The time at which the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: A human-readable explanation of the status, and of what to do about it.
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to match.
                      type: string
                    severity:
                      description: "The severity of the reason: Error, Warning or Info. It is set only while the condition has a cause to report."
                      type: string
                    status:
                      description: "The status of the condition: True, False or Unknown."
                      type: string
                    type:
                      description: The type of the condition, in CamelCase.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              endpoint:
                description: The URL of the Kubernetes API, as given in the Secret admin-kubeconfig.
                type: string
              message:
                description: A human-readable explanation of the phase.
                type: string
              notes:
                description: >-
                  The changes that Quorate made to the ClusterVersion's manifests, and the
                  problems that it found in them. Each note is also reported once as an event.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: "The phase of the cluster: Pending, Running, Updating or Error. The cluster leaves phase Error once the cause is gone."
                type: string
              reason:
                description: The reason for the phase, as one CamelCase word for programs to match.
                type: string
            type: object
        required:
        - spec
        title: VirtualCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
